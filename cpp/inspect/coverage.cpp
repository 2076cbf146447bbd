#include "inspect/coverage.h"

#include "machine/handlers.h"

namespace tilepipe::inspect {
namespace {

// In a table, where kHalted is not yet known.
constexpr uint8_t kEnded = 16;

// Where paths meet, variables are assigned on behalf of whichever statement first reads the name. Those instructions
// carry that statement's location but run elsewhere, so they say nothing about it.
bool runs_at_its_location(const Op& op) {
  using enum Construct;
  return !EnumSet{Assign, Copy, Convert, GetCell, SetCell}.has(op.def->construct);
}

void append_path(const LocationRef& location, std::vector<int>& path) {
  if (!location) return;
  append_path(location->caller, path);
  path.insert(path.end(), {location->line, location->column});
}

}  // namespace

Coverage::Coverage(const Program& program) {
  for (const CoreKind core : {CoreKind::Cube, CoreKind::Vector}) {
    if (program.uses(core)) add(core, *program.entries[static_cast<int>(core)]);
  }
}

void Coverage::add(CoreKind core, const Routine& routine) {
  tables_.try_emplace(routine.code.data(),
                      Table{core, &routine, std::vector<std::atomic<uint8_t>>(routine.code.size())});
  for (const Instruction& instruction : routine.code) {
    if (instruction.site != nullptr && instruction.site->body != nullptr) add(core, *instruction.site->body);
  }
}

std::map<Coverage::Key, uint8_t> Coverage::by_place() const {
  std::map<Key, uint8_t> places;
  for (const auto& [code, table] : tables_) {
    for (size_t i = 0; i < table.outcomes.size(); ++i) {
      if (code[i].site == nullptr || !runs_at_its_location(*code[i].site->op)) continue;
      Key key{table.core, {}};
      append_path(code[i].site->op->location, key.second);
      const uint8_t bits = table.outcomes[i];
      places[key] |= (bits & ~kEnded) | (bits == kRan ? kHalted : 0);
    }
  }
  return places;
}

void CoverageObserver::start(Coverage& coverage) {
  coverage_ = &coverage;
  code_ = {};
}

void CoverageObserver::frame_started(Frame& frame) { ++frame.watchers; }

void CoverageObserver::instruction_begins(Frame& /*frame*/, const Instruction& instruction) { note(instruction, kRan); }

void CoverageObserver::instruction_ended(Frame& frame, const Instruction& instruction, const Instruction* next) {
  const bool falls_through = next == &instruction + 1;
  uint8_t way = 0;
  // Both ways of a branch lead to the next instruction if nothing is in between, so the condition decides.
  if (instruction.handler == handlers::jump_unless) way = frame.slots[instruction.slot[0]] != 0 ? kEntered : kPassed;
  if (instruction.jump > 0 && instruction.site->op->is(Construct::For)) way = falls_through ? kEntered : kPassed;
  if (instruction.handler == handlers::repeat_for && falls_through) way = kPassed;
  note(instruction, kEnded | way);
}

void CoverageObserver::note(const Instruction& instruction, uint8_t bits) {
  if (std::less{}(&instruction, code_.data()) || !std::less{}(&instruction, code_.data() + code_.size())) {
    Coverage::Table& table = std::prev(coverage_->tables_.upper_bound(&instruction))->second;
    code_ = table.routine->code;
    outcomes_ = table.outcomes.data();
  }
  std::atomic<uint8_t>& outcome = outcomes_[&instruction - code_.data()];
  // Most executions add nothing, and a write would take the cache line from the other threads.
  if ((outcome.load(std::memory_order_relaxed) & bits) != bits) outcome.fetch_or(bits, std::memory_order_relaxed);
}

}  // namespace tilepipe::inspect
