#include "machine/launch_state.h"

#include <algorithm>
#include <utility>

#include "machine/positions.h"
#include "machine/thread_pool.h"
#include "support/float_mode.h"

namespace tilepipe {
namespace {

constexpr std::chrono::milliseconds kPollInterval{50};
// For blocks that never come to rest while they wait for one that has halted.
constexpr std::chrono::seconds kPatienceAfterHalt{1};

// Blocks that poll may wait for one that has not started, so one more may start after this many rounds with no end.
constexpr int64_t kRoundsPerExtraBlock = 4;

// Each thread keeps a block between launches, for its memories.
std::unique_ptr<Block>& spare_block() {
  thread_local std::unique_ptr<Block> spare;
  return spare;
}

}  // namespace

LaunchState::LaunchState(const Grid& grid)
    : Grid(grid),
      threads(std::min(options.threads, options.block_dim)),
      memory(arguments, program.may_write),
      next_poll_(std::chrono::steady_clock::now() + kPollInterval) {}

LaunchState::~LaunchState() = default;

void LaunchState::run() {
  run_on_threads(threads, [this] { work(); });
  if (failure_) std::rethrow_exception(failure_);
  // Only a cancelled launch leaves any.
  for (std::unique_ptr<Block>& block : ready_) retire(std::move(block));
  for (std::unique_ptr<Block>& block : resting_) retire(std::move(block));
  for (std::unique_ptr<Block>& block : parked_) retire(std::move(block));
}

std::optional<Finding> LaunchState::stop() const {
  return stopped_ ? std::optional(describe_stop(positions_, ended_blocks_, options.block_dim)) : std::nullopt;
}

void LaunchState::work() {
  const DefaultFloatMode mode;
  Lock lock(mutex_);
  try {
    while (std::unique_ptr<Block> block = next_block(lock)) {
      ++running_;
      lock.unlock();
      const Block::Status status = block->run();
      lock.lock();
      --running_;
      file(std::move(block), status);
    }
  } catch (...) {
    if (!lock) lock.lock();
    failure_ = std::current_exception();
    cancelled = true;
  }
  changed_.notify_all();
}

void LaunchState::file(std::unique_ptr<Block> block, Block::Status status) {
  if (status == Block::Status::Ended) {
    retire(std::move(block));
  } else if (status == Block::Status::Waiting && block->wakes_seen == wakes_) {
    parked_.push_back(std::move(block));
  } else if (status == Block::Status::Resting) {
    resting_.push_back(std::move(block));
  } else {
    ready_.push_back(std::move(block));
  }
}

// As many blocks take turns as the chip could run at once, which bounds the memory that they need.
bool LaunchState::may_start_block() const {
  if (started_ == options.block_dim) return false;
  const int64_t seated = running_ + std::ssize(ready_) + std::ssize(resting_);
  // A block of a SIMT kernel keeps its core while it waits, as grids beyond the chip are usual there.
  if (program.module->kind == KernelKind::Simt) return seated + std::ssize(parked_) < vector_cores();
  return seated < vector_cores() + (program.polls ? idle_rounds_ / kRoundsPerExtraBlock : 0);
}

void LaunchState::give_turns(Lock& lock) {
  std::vector<std::unique_ptr<Block>> round = std::exchange(resting_, {});
  std::ranges::sort(round, {}, &Block::index);
  // In a fixed order a block's tickets would all be equal modulo the number of blocks, which hides some races. The
  // steps grow, so that no number of atomics in a loop brings the same order back each time.
  const auto others = std::stable_partition(round.begin(), round.end(),
                                            [](const auto& block) { return block->awaits_turn != nullptr; });
  if (const int64_t takers = others - round.begin(); takers > 0) {
    const uint64_t steps = turn_rounds_ * (turn_rounds_ + 1) / 2;
    std::rotate(round.begin(), round.begin() + static_cast<int64_t>(steps % takers), others);
    ++turn_rounds_;
  }
  std::vector<Block::Status> statuses;
  statuses.reserve(round.size());
  gives_turns_ = true;
  lock.unlock();
  for (const std::unique_ptr<Block>& block : round) statuses.push_back(block->take_turn());
  is_cancelled();
  lock.lock();
  gives_turns_ = false;
  ++idle_rounds_;
  for (size_t i = 0; i < round.size(); ++i) file(std::move(round[i]), statuses[i]);
  if (ready_.size() > 1) changed_.notify_all();
}

std::unique_ptr<Block> LaunchState::next_block(Lock& lock) {
  while (!cancelled) {
    if (!gives_turns_ && may_start_block()) {
      std::unique_ptr<Block> block = spare_block() ? std::move(spare_block()) : std::make_unique<Block>();
      block->assign(*this, started_++);
      return block;
    }
    if (!gives_turns_ && !ready_.empty()) {
      std::unique_ptr<Block> block = std::move(ready_.front());
      ready_.pop_front();
      return block;
    }
    if (running_ == 0 && !gives_turns_) {
      if (resting_.empty() && parked_.empty()) break;
      // A block that spins on a halted one would never end. Giving up only here keeps the findings repeatable.
      if (halted && program.polls) cancelled = true;
      if (!cancelled) resting_.empty() ? resolve_standstill() : give_turns(lock);
    } else {
      changed_.wait_for(lock, kPollInterval);
      lock.unlock();
      is_cancelled();
      lock.lock();
    }
  }
  return nullptr;
}

void LaunchState::resolve_standstill() {
  std::vector<std::unique_ptr<Block>> stuck;
  for (std::unique_ptr<Block>& block : parked_) {
    if (block->widen_backlog()) {
      ready_.push_back(std::move(block));
    } else {
      stuck.push_back(std::move(block));
    }
  }
  parked_ = std::move(stuck);
  changed_.notify_all();
  if (!ready_.empty()) return;
  // Waiting for a block that has halted is no second mistake.
  const bool is_consequence = halted;
  for (std::unique_ptr<Block>& block : parked_) {
    if (!is_consequence) block->report_deadlock();
    retire(std::move(block));
  }
  parked_.clear();
}

void LaunchState::retire(std::unique_ptr<Block> block) {
  block->audience.tell<&Observer::block_ended>(Topic::End);
  findings.merge(std::move(block->findings));
  idle_rounds_ = 0;
  if (stopped_) {
    append_positions(*block, positions_);
  } else {
    ++ended_blocks_;
  }
  if (block->halted && !std::exchange(halted, true) && program.polls)
    gives_up_at_ = std::chrono::steady_clock::now() + kPatienceAfterHalt;

  spare_block() = std::move(block);
}

void LaunchState::arrive(const Meeting& meeting) {
  Lock lock(rendezvous_mutex_);
  auto& [complete, open] = rendezvous_[{meeting.key, meeting.members}];
  if (meeting.round - complete == std::ssize(open)) open.push_back(0);
  if (++open[meeting.round - complete] < meeting.members) return;
  open.pop_front();
  ++complete;
  lock.unlock();
  wake_parked();
}

int LaunchState::arrivals(const Meeting& meeting) {
  const Lock lock(rendezvous_mutex_);
  const auto& [complete, open] = rendezvous_[{meeting.key, meeting.members}];
  if (meeting.round < complete) return meeting.members;
  return meeting.round - complete < std::ssize(open) ? open[meeting.round - complete] : 0;
}

void LaunchState::wake_parked() {
  const Lock lock(mutex_);
  ++wakes_;
  std::ranges::move(parked_, std::back_inserter(ready_));
  parked_.clear();
  changed_.notify_all();
}

bool LaunchState::is_cancelled() {
  if (options.watch && std::this_thread::get_id() == launcher_ && !cancelled) {
    if (const auto now = std::chrono::steady_clock::now(); now >= next_poll_) {
      next_poll_ = now + kPollInterval;
      if (options.watch(ended_blocks_)) cancelled = stopped_ = true;
      if (now >= gives_up_at_.load()) cancelled = true;
    }
  }
  return cancelled;
}

}  // namespace tilepipe
