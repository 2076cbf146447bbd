#include "machine/launch.h"

#include <algorithm>
#include <stdexcept>

#include "check/checker.h"
#include "check/launch_races.h"
#include "check/silence.h"
#include "machine/block.h"
#include "machine/launch_state.h"
#include "machine/positions.h"
#include "machine/thread_pool.h"
#include "timing/recorder.h"

namespace tilepipe {
namespace {

constexpr std::chrono::milliseconds kPollInterval{50};

// Each thread keeps a block between launches, for its memories.
std::unique_ptr<Block>& spare_block() {
  thread_local std::unique_ptr<Block> spare;
  return spare;
}

}  // namespace

LaunchState::LaunchState(const Program& program, const std::vector<Argument>& arguments, const LaunchOptions& options)
    : program(program),
      arguments(arguments),
      options(options),
      threads(std::min(options.threads, options.block_dim)),
      memory(arguments, program.may_write),
      recorder(options.trace ? std::make_unique<timing::LaunchRecorder>(memory, options.block_dim) : nullptr),
      races(options.check
                ? std::make_unique<LaunchRaces>(program, arguments, memory.offsets_in_buffer(), options.block_dim)
                : nullptr),
      next_poll_(std::chrono::steady_clock::now() + kPollInterval) {}

LaunchState::~LaunchState() = default;

LaunchResult LaunchState::run() {
  run_on_threads(threads, [this] { work(); });
  if (failure_) std::rethrow_exception(failure_);
  // Only a cancelled launch leaves any.
  for (std::unique_ptr<Block>& block : ready_) retire(std::move(block));
  for (std::unique_ptr<Block>& block : parked_) retire(std::move(block));

  if (races && !cancelled_) findings_.merge(races->finish());
  LaunchResult result{findings_.take(), halted_ || stopped_};
  if (stopped_)
    result.findings.insert(result.findings.begin(), describe_stop(positions_, ended_blocks_, options.block_dim));
  if (recorder) result.trace = recorder->take(program, *options.chip, result.halted);
  if (!options.check) return result;
  result.findings.insert(result.findings.end(), program.module->findings.begin(), program.module->findings.end());
  if (!fits_chip()) {
    result.findings.push_back({Code::BlockDim, Severity::Note,
                               cat(options.block_dim, " blocks do not fit on ", options.chip->device_name, " at once"),
                               "some releases of PyPTO Pro refuse such a launch, and others clamp it"});
  }
  drop_silenced(program, result.halted, result.findings);
  return result;
}

void LaunchState::work() {
  Lock lock(mutex_);
  try {
    while (std::unique_ptr<Block> block = next_block(lock)) {
      const int64_t wakes = wakes_;
      ++running_;
      lock.unlock();
      const Block::Status status = block->run();
      lock.lock();
      --running_;
      if (status == Block::Status::Ended) {
        retire(std::move(block));
      } else if (status == Block::Status::Waiting && wakes == wakes_) {
        parked_.push_back(std::move(block));
      } else {
        ready_.push_back(std::move(block));
      }
    }
  } catch (...) {
    if (!lock) lock.lock();
    failure_ = std::current_exception();
    cancelled_ = true;
  }
  changed_.notify_all();
}

std::unique_ptr<Block> LaunchState::next_block(Lock& lock) {
  while (!cancelled_) {
    // New blocks come first: those that are ready have paused for them.
    if (started_ < options.block_dim) {
      std::unique_ptr<Block> block = spare_block() ? std::move(spare_block()) : std::make_unique<Block>();
      block->assign(*this, started_++);
      return block;
    }
    if (!ready_.empty()) {
      std::unique_ptr<Block> block = std::move(ready_.front());
      ready_.pop_front();
      return block;
    }
    if (running_ == 0) {
      if (parked_.empty()) break;
      resolve_standstill();
    } else if (changed_.wait_for(lock, kPollInterval) == std::cv_status::timeout) {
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
  const bool is_consequence = halted_;
  for (std::unique_ptr<Block>& block : parked_) {
    if (!is_consequence) block->report_deadlock();
    retire(std::move(block));
  }
  parked_.clear();
}

void LaunchState::retire(std::unique_ptr<Block> block) {
  findings_.merge(std::move(block->findings));
  if (stopped_) {
    append_positions(*block, positions_);
  } else {
    ++ended_blocks_;
  }
  if (block->halted) halted_ = true;
  // A block that spins on the halted one would never end.
  if (block->halted && program.polls) cancelled_ = true;
  if (races && !cancelled_) races->retire(block->checker->races);
  spare_block() = std::move(block);
}

Rendezvous& LaunchState::rendezvous(int key, int members) {
  const Lock lock(mutex_);
  return rendezvous_.try_emplace({key, members}, members, options.check ? options.block_dim : 0).first->second;
}

void LaunchState::wake_parked() {
  const Lock lock(mutex_);
  ++wakes_;
  std::ranges::move(parked_, std::back_inserter(ready_));
  parked_.clear();
  changed_.notify_all();
}

bool LaunchState::is_cancelled() {
  if (options.watch && std::this_thread::get_id() == launcher_ && !cancelled_) {
    if (const auto now = std::chrono::steady_clock::now(); now >= next_poll_) {
      next_poll_ = now + kPollInterval;
      if (options.watch(ended_blocks_)) cancelled_ = stopped_ = true;
    }
  }
  return cancelled_;
}

int LaunchState::cores(CoreKind kind) const {
  if (!program.uses(kind)) return 0;
  return kind == CoreKind::Vector && program.uses(CoreKind::Cube) ? 2 * options.block_dim : options.block_dim;
}

bool LaunchState::fits_chip() const {
  return cores(CoreKind::Cube) <= options.chip->cube_cores && cores(CoreKind::Vector) <= options.chip->vector_cores;
}

LaunchResult launch(const Program& program, const std::vector<Argument>& arguments, const LaunchOptions& options) {
  if (static_cast<int>(arguments.size()) != program.module->parameter_count || options.block_dim < 1 ||
      options.block_dim > kMaxBlocks || options.threads < 1) {
    throw std::invalid_argument("the launch does not match the program");
  }
  return LaunchState(program, arguments, options).run();
}

}  // namespace tilepipe
