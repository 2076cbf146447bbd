#include "repair/logger.h"

#include <algorithm>
#include <utility>

#include "machine/block.h"
#include "machine/exec.h"
#include "machine/launch_state.h"

namespace tilepipe::repair {
namespace {

constexpr int64_t kMaxItems = 300'000;

// The tile that holds the cursor, if the instruction picks a tile from a group.
const TileValue* cursor_owner(const Frame& frame, const Instruction& instruction) {
  const Site* site = instruction.site;
  if (site == nullptr || !picks_from_group(*site->op)) return nullptr;
  return &frame.tiles[cursor_owner_of(frame.slots[site->slots[0]])];
}

}  // namespace

Logger::Logger(Block& block, const timing::BlockTrace& trace, std::function<void(BlockLog)> take)
    : Observer({Topic::End, Topic::Issue, Topic::Sync, Topic::Accesses, Topic::Operations, Topic::Instructions}),
      block_(block),
      trace_(trace),
      take_(std::move(take)),
      log_{.program = &block.launch->program} {}

void Logger::block_ended() {
  for (const Core* core : block_.active_cores) log_.cores[core->index].has_ended = core->frame.resume == nullptr;
  if (log_.is_partial) {
    for (CoreLog& core : log_.cores) core.has_ended = false;
  }
  log_.is_partial = log_.is_partial || !block_.completed;
  log_.channels.assign(block_.sync.channels().begin(), block_.sync.channels().end());
  take_(std::move(log_));
}

int32_t Logger::add(int core, Item item) {
  log_.is_partial = log_.is_partial || log_.size() == kMaxItems;
  if (log_.is_partial) return kNone;
  log_.cores[core].items.push_back(std::move(item));
  return static_cast<int32_t>(log_.cores[core].items.size()) - 1;
}

void Logger::issued(const Step& step, bool is_queued) {
  const Event& event = step.event;
  Item item{.action = step.action, .pipe = event.pipe, .site = event.site};
  if (step.action == Action::Work) item.step = static_cast<int32_t>(trace_.steps.size()) - 1;
  if (step.channels[0] != nullptr) item.subject = static_cast<int32_t>(step.channels[0]->index);
  if (step.channels[1] != nullptr) item.second_channel = static_cast<int32_t>(step.channels[1]->index);
  if (step.mutex != nullptr) item.subject = step.mutex->id;
  if (step.membership != nullptr) item.subject = step.membership->arrival.key;
  const int32_t number = add(event.core, std::move(item));
  (is_queued ? queued_[Spot{event.core, 0, event.pipe}.lane()].push() : running_[event.core]) = number;
}

void Logger::resumed(const Step& step) {
  Ring<int32_t>& queue = queued_[Spot{step.event.core, 0, step.event.pipe}.lane()];
  running_[step.event.core] = queue.front();
  queue.pop();
}

void Logger::passed_unit_flags(const Event& event, std::span<const int> flags, bool is_final) {
  const int32_t number = running_[event.core];
  if (number == kNone) return;
  std::vector<Item>& items = log_.cores[event.core].items;
  for (const int flag : flags) {
    int32_t& holder = flag_holders_.try_emplace(flag, kNone).first->second;
    if (holder != kNone && items[holder].pipe != event.pipe)
      items[number].subject = std::max(items[number].subject, holder);
    if (is_final) holder = number;
  }
}

// What a body does on S belongs to the operation that runs the body.
bool Logger::is_scalar_code(const Exec& exec) const {
  return exec.event.pipe == Pipe::S && exec.values.slots == block_.cores[exec.event.core].frame.slots;
}

void Logger::accessed(Exec& exec, const MemoryAccess& access) {
  const int core = exec.event.core, argument = access.matrix.memory - kOnChipMemories;
  const GlobalMemory& memory = block_.launch->memory;
  if ((argument >= 0 && !memory.may_change(argument)) || (!is_scalar_code(exec) && running_[core] == kNone)) return;
  std::vector<Touch>& touches = is_scalar_code(exec) ? scalar_touches_ : log_.cores[core].items[running_[core]].touches;
  for (const Span& span : access.spans) {
    Touch touch{span, access.matrix.memory, access.matrix.declaration, access.mode};
    if (argument >= 0) {
      const GlobalMemory::Range range = memory.range_of(argument, span);
      touch.span = range.span;
      touch.memory = kOnChipMemories + range.buffer;
    }
    touches.push_back(touch);
  }
}

void Logger::operation_ended(Exec& exec, bool /*completed*/) {
  if (scalar_touches_.empty() || !is_scalar_code(exec)) return;
  // The trace has one step for a run of scalar accesses.
  auto step = static_cast<int32_t>(trace_.steps.size()) - 1;
  while (step != kNone && trace_.steps[step].core != exec.event.core) --step;
  add(exec.event.core, {.step = step, .site = exec.event.site, .touches = std::exchange(scalar_touches_, {})});
}

void Logger::frame_started(Frame& frame) { frame.watchers += frame.owner == nullptr ? 1 : 0; }

void Logger::instruction_begins(Frame& frame, const Instruction& instruction) {
  if (const TileValue* owner = cursor_owner(frame, instruction)) cursor_before_ = owner->cursor;
}

void Logger::instruction_ended(Frame& frame, const Instruction& instruction, const Instruction* /*next*/) {
  if (const TileValue* owner = cursor_owner(frame, instruction); owner != nullptr && owner->cursor != cursor_before_)
    add(frame.core->index, {.kind = Item::Kind::Turn, .subject = owner->declaration});
  if (instruction.site == nullptr || !instruction.site->op->has(Trait::Probes)) return;
  add(frame.core->index, {.kind = Item::Kind::Gap,
                          .subject = static_cast<int32_t>(instruction.site->op->args[1].integer()),
                          .step = static_cast<int32_t>(trace_.steps.size())});
}

}  // namespace tilepipe::repair
