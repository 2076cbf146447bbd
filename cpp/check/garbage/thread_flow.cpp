#include "check/garbage/thread_flow.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "engines/simt/thread.h"

namespace tilepipe {
namespace {

// The arguments of a thread's access.
enum : uint8_t { kContainer, kIndex, kFirstValue };

bool is_access(const Op& op) { return !op.args.empty() && op.def->params[kContainer].role != Role::None; }

}  // namespace

void ThreadFlow::threads_synchronised(Exec& launch, const ThreadSync& sync) {
  if (sync.action == ThreadSync::Action::Meet && launch_ != nullptr) pass_between_lanes(sync);
  if (sync.action == ThreadSync::Action::End) launch_ = nullptr;
  if (sync.action != ThreadSync::Action::Start) return;
  captured_ = captured_marks(marks_, launch);
  marks_.follows_body = !all_zero(captured_.data(), std::ssize(captured_)) || reads_garbage(launch);
  launch_ = marks_.follows_body ? &launch : nullptr;
  threads_.clear();
}

bool ThreadFlow::reads_garbage(Exec& launch) {
  const Routine& body = *launch.site.body;
  // The slots that the function reads through. One that is no parameter may stand for any.
  std::vector<int32_t> read;
  bool reads_any = false;
  for (const Instruction& instruction : body.code) {
    const Site* site = instruction.site;
    if (site == nullptr || !is_access(*site->op) || site->op->def->params[kContainer].role == Role::Write) continue;
    read.push_back(site->slots[0]);
    reads_any = reads_any || std::ranges::count(body.parameters, read.back(), &Routine::Parameter::slot) == 0;
  }
  for (int i = 0; i < std::ssize(body.parameters); ++i) {
    const Routine::Parameter& parameter = body.parameters[i];
    if (!reads_any && std::ranges::count(read, parameter.slot) == 0) continue;
    const Slot value = launch.bits(static_cast<int>(launch.op().args.size()), i);
    if (parameter.kind == Kind::Tensor) {
      const int argument = launch.values.tensors[value].start.argument;
      if (argument >= 0 && marks_.may_hold_garbage(argument_memory(argument))) return true;
    }
    if (parameter.kind != Kind::Tile || launch.values.tiles[value].declaration < 0) continue;
    const Declaration& tile = launch.module().declarations[launch.values.tiles[value].declaration];
    const Span bytes = Span::range(tile.address, tile.end - tile.address);
    if (tile.type.tile.space == Space::Vec && !marks_.is_defined(Port(launch).ub_memory(), {&bytes, 1})) return true;
  }
  return false;
}

void ThreadFlow::frame_started(Frame& frame) {
  if (launch_ != nullptr) ++frame.watchers;
}

std::vector<Mark>& ThreadFlow::slots_of(int thread) {
  if (thread >= std::ssize(threads_)) threads_.resize(thread + 1, captured_);
  return threads_[thread];
}

void ThreadFlow::instruction_begins(Frame& frame, const Instruction& instruction) {
  if (launch_ == nullptr || instruction.site == nullptr) return;
  std::vector<Mark>& slots = slots_of(simt::Thread::of(frame).id);
  const Site& site = *instruction.site;
  // The lanes of a warp get their results when they have met.
  if (site.op->has(Trait::WarpCollective)) return;
  if (!is_access(*site.op)) return follow_scalars(marks_, frame, instruction, slots);
  if (const Mark mark = mark_of_param(site, kIndex, slots))
    marks_.report_use(event_at(frame, site), mark, "an address");
  stored_ = 0;
  for (size_t param = kFirstValue; param < site.op->args.size(); ++param)
    stored_ = std::max(stored_, mark_of_param(site, param, slots));
  for (const int32_t result : site.results) slots[result] = 0;
}

void ThreadFlow::thread_accessed(Exec& /*launch*/, const ThreadAccess& access) {
  if (launch_ == nullptr) return;
  const Site& site = *access.instruction.site;
  const Event event = event_at(access.frame, site);
  const Matrix bytes{.address = access.bytes.offset,
                     .rows = 1,
                     .cols = 1,
                     .dtype = std::array{DType::UInt8, DType::UInt16, DType::UInt32, DType::UInt64}.at(
                         std::countr_zero<uint64_t>(access.bytes.length)),
                     .memory = access.memory,
                     .declaration = access.declaration};
  Mark mark = stored_;
  if (access.mode != Mode::Write) {
    const std::optional<Marks> held = marks_.load(bytes, event, {&access.bytes, 1});
    const Mark old = held ? held->highest() : 0;
    for (const int32_t result : site.results)
      slots_of(access.thread)[result] = std::max(slots_of(access.thread)[result], old);
    if (access.mode == Mode::Read) return;
    if (!access.replaces) mark = computed(std::max(mark, old));
  }
  marks_.define(access.memory, {&access.bytes, 1});
  if (mark != 0) marks_.store(bytes, Marks(1, 1, access.bytes.length, mark), event);
}

void ThreadFlow::pass_between_lanes(const ThreadSync& meeting) {
  simt::Lanes lanes{};
  std::copy_n(meeting.members, lanes.size(), lanes.begin());
  const simt::Thread& leader = *lanes[std::countr_zero(meeting.lanes)];
  const Instruction& instruction = leader.resume[-1];
  const Site& site = *instruction.site;
  if (site.results.empty()) return;
  auto for_each_lane = [&](auto visit) {
    for (simt::Thread* thread : lanes) {
      if (thread != nullptr) visit(*thread, slots_of(thread->id));
    }
  };
  Mark highest = 0;
  for_each_lane([&](simt::Thread& /*thread*/, std::vector<Mark>& slots) {
    for (size_t param = 0; param < site.op->args.size(); ++param)
      highest = std::max(highest, mark_of_param(site, param, slots));
  });
  if (highest == 0 || site.op->def->flow != Flow::Copy)
    return for_each_lane(
        [&](simt::Thread& /*thread*/, std::vector<Mark>& slots) { slots[site.results[0]] = computed(highest); });

  // A shuffle moves marks as it moves values, so it is run once more on those.
  const int32_t source = site.slots[0], result = site.results[0];
  std::array<std::pair<Slot, Slot>, simt::kWarpSize> values;
  for_each_lane([&](simt::Thread& thread, std::vector<Mark>& slots) {
    values[thread.lane()] = {std::exchange(thread.slots[source], slots[source]), thread.slots[result]};
  });
  FindingLog kept = std::exchange(marks_.block.findings, {});
  leader.collective(lanes, instruction);
  marks_.block.findings = std::move(kept);
  for_each_lane([&](simt::Thread& thread, std::vector<Mark>& slots) {
    slots[result] = std::max(static_cast<Mark>(thread.slots[result]), computed(mark_of_param(site, 1, slots)));
    std::tie(thread.slots[source], thread.slots[result]) = values[thread.lane()];
  });
}

}  // namespace tilepipe
