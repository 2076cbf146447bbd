#include "inspect/census.h"

#include <algorithm>
#include <optional>

#include "machine/handlers.h"
#include "numerics/lanewise.h"

namespace tilepipe::inspect {
namespace {

using enum Tally::Kind;

constexpr int kCountedSlots = 16;

std::optional<Tally::Kind> kind_of(const Op& op) {
  if (op.is_implied) return std::nullopt;
  if (op.is_loop()) return Loop;
  if (op.is(Construct::If)) return Branch;
  if (picks_from_group(op)) return Tally::Kind::Slot;
  if (op.has(Trait::Reshapes) && !op.args[0].is(Kind::Tensor) && op.args[1].items().size() == 2) return ValidRows;
  if (!op.is(Construct::Operator) || is_float(op.args[0].dtype())) return std::nullopt;
  const auto operation = op.args[2].as<Lanewise>();
  if (lanewise::kDivisions.has(operation)) return Division;
  if ((lanewise::kComparisons | Lanewise::Min | Lanewise::Max).has(operation)) return Comparison;
  return std::nullopt;
}

int case_of_turns(uint64_t turns) { return turns < 4 ? static_cast<int>(turns) : (turns % 2 == 1 ? 4 : 5); }

uint64_t turns_of(int64_t start, int64_t stop, int64_t step) {
  if (step > 0 ? start >= stop : start <= stop) return 0;
  // Unsigned, as the bounds may be any.
  const auto [from, to, by] = std::array<uint64_t, 3>{uint64_t(start), uint64_t(stop), uint64_t(step)};
  return step > 0 ? (to - from - 1) / by + 1 : (from - to - 1) / -by + 1;
}

int case_of_remainder(int64_t dividend, int64_t divisor) {
  if (divisor <= 0) return 3;
  const int64_t rest = dividend % divisor + (dividend % divisor < 0 ? divisor : 0);
  return rest < 2 ? static_cast<int>(rest) : (rest == divisor - 1 ? 2 : 3);
}

int case_of_comparison(int64_t a, int64_t b) {
  if (a == b) return 2;
  return a < b ? (a + 1 == b ? 1 : 0) : (a - 1 == b ? 3 : 4);
}

int case_of_extent(int64_t valid, int64_t full) {
  if (valid == full) return 3;
  return valid == 0 || valid == 1 ? static_cast<int>(valid) : (valid == full - 1 ? 2 : 4);
}

}  // namespace

Census::Census(const Program& program) : program_(program) {}

std::vector<std::pair<Census::Key, Tally>> Census::tallies() const {
  std::vector<std::pair<Key, Tally>> all;
  auto add = [&](const Key& key) { all.emplace_back(key, tallies_.contains(key) ? tallies_.at(key) : Tally{}); };
  for (const Site& site : program_.sites) {
    const std::optional<Tally::Kind> kind = kind_of(*site.op);
    if (kind) add({&site, *kind});
    if (kind == ValidRows) add({&site, ValidColumns});
  }
  return all;
}

void CensusObserver::block_ended() {
  for (const auto& [site, slot] : last_slots_) tallies_[site][0].cases |= 1U << (kCountedSlots + slot);
  const std::scoped_lock lock(census_.mutex_);
  if (is_busy_) census_.busy_blocks_.insert(block_);
  for (const auto& [site, own] : tallies_) {
    for (int i = 0; i < 2 && own[i].cases != 0; ++i) {
      Tally& all = census_.tallies_[{site, i == 0 ? kind_of(*site->op).value_or(Loop) : ValidColumns}];
      all.cases |= own[i].cases;
      all.value.add(own[i].value);
      all.bound.add(own[i].bound);
    }
  }
}

void CensusObserver::accessed(Exec& /*exec*/, const MemoryAccess& access) {
  is_busy_ = is_busy_ || (access.mode != Mode::Read && access.matrix.memory >= kOnChipMemories);
}

void CensusObserver::frame_started(Frame& frame) { ++frame.watchers; }

void CensusObserver::count(const Site& site, Tally::Kind kind, int which, int64_t value, int64_t bound) {
  Tally& tally = tallies_[&site][kind == ValidColumns ? 1 : 0];
  tally.cases |= 1U << which;
  tally.value.add({value, value});
  tally.bound.add({bound, bound});
}

// A `while` has no instruction at its head. Its last jumps back, and a jump just past that one leaves it.
void CensusObserver::count_while(const Frame& frame, const Instruction& instruction, const Instruction* next) {
  if (instruction.handler == handlers::jump_back) ++turns_[{&frame, instruction.site}];
  if (!instruction.site->op->is(Construct::Exit) || next == nullptr) return;
  const Instruction& last = *(next - 1);
  if (last.handler != handlers::jump_back || last.site->op->label() != instruction.site->op->label() ||
      last.site->op->is_implied)
    return;
  const int64_t turns = std::exchange(turns_[{&frame, last.site}], 0);
  count(*last.site, Loop, case_of_turns(turns), turns, 1);
}

void CensusObserver::instruction_ended(Frame& frame, const Instruction& instruction, const Instruction* next) {
  if (instruction.site == nullptr) return;
  count_while(frame, instruction, next);
  const Site& site = *instruction.site;
  const std::optional<Tally::Kind> kind = kind_of(*site.op);
  if (!kind) return;
  auto leaf = [&](int index) { return static_cast<int64_t>(frame.slots[site.slots[index]]); };
  if (kind == Loop && instruction.jump > 0) {
    count(site, Loop, case_of_turns(turns_of(leaf(1), leaf(2), leaf(3))), leaf(2), leaf(3));
  } else if (kind == Branch && instruction.handler == handlers::jump_unless) {
    count(site, Branch, leaf(0) != 0 ? 0 : 1, 0, 0);
  } else if (kind == Division) {
    count(site, Division, case_of_remainder(leaf(0), leaf(1)), leaf(0), leaf(1));
  } else if (kind == Comparison) {
    count(site, Comparison, case_of_comparison(leaf(0), leaf(1)), leaf(0), leaf(1));
  } else if (kind == ValidRows) {
    const Shape2 full = site.op->args[0].tile().shape;
    count(site, ValidRows, case_of_extent(leaf(1), full.rows), leaf(1), full.rows);
    count(site, ValidColumns, case_of_extent(leaf(2), full.cols), leaf(2), full.cols);
  } else if (kind == Tally::Kind::Slot) {
    const int32_t first = first_tile_of(frame.slots[site.slots[0]]);
    const int slot = std::clamp(static_cast<int32_t>(frame.slots[site.results[0]]) - first, 0, kCountedSlots - 1);
    count(site, Tally::Kind::Slot, slot, slot, frame.tiles[first].depth);
    last_slots_[&site] = slot;
  }
}

}  // namespace tilepipe::inspect
