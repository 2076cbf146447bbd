// What each core of a block issued, with the places in the source at which a line of sync could stand.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "events/accesses.h"
#include "events/step.h"
#include "timing/trace.h"

namespace tilepipe::repair {

using timing::kNone;
using Action = Step::Action;

// Before, between or after the statements of a suite, such as the body of a loop. A helper has one for all its calls.
struct Gap {
  // `index` counts the statements before it.
  int suite = 0, index = 0;
  // Equal for two gaps of a suite unless a `break`, `continue` or `return` can leave between them.
  int stretch = 0;
  // The second if the text does not fix the number of turns.
  bool is_in_loop_body = false, loop_may_go_on = false;
  // The gaps around the outermost loop that holds it in its own function.
  int before_loop = kNone, after_loop = kNone;
  // How many `if` statements around it have a branch that never ran. A line here would not serve that branch.
  int blind_branches = 0;
  // The kinds of core for which a line can be written here, perhaps only in a section of its own.
  CoreSet kinds;
  bool needs_section = false;
};

struct Touch {
  Span span;
  // Global memory counts on from the memories of the chip, by buffer.
  int32_t memory, declaration;
  Mode mode;

  bool is_global() const { return memory >= kOnChipMemories; }
  bool operator==(const Touch&) const = default;
};

struct Item {
  // A Turn moves the cursor of a tile group.
  enum class Kind : uint8_t { Step, Gap, Turn };

  Kind kind = Kind::Step;
  Action action = Action::Work;
  Pipe pipe = Pipe::S;
  // The gap; the group's first declaration; one or two channels; the mutex; or the key of a rendezvous. For work,
  // `subject` is the item that has passed it unit flags.
  int32_t subject = kNone, second_channel = kNone;
  // Its step in the timing trace. For a gap, the next one.
  int32_t step = kNone;
  const Site* site = nullptr;
  std::vector<Touch> touches;

  bool is(Action wanted) const { return kind == Kind::Step && action == wanted; }
  bool operator==(const Item&) const = default;
};

// One execution of a suite.
struct Pass {
  int suite;
  int32_t parent;
  bool is_loop_turn;
  // Of items.
  int32_t begin, end;
};

struct CoreLog {
  // In program order. A place among them is the index of the next.
  std::vector<Item> items;
  // Whether its scalar unit has reached the end of the kernel.
  bool has_ended = false;

  // These are made by index().
  std::vector<Pass> passes;
  // By item, the innermost.
  std::vector<int32_t> pass_of;
  // The items of each gap, and the work of each pipe.
  std::map<int, std::vector<int32_t>> visits;
  std::array<std::vector<int32_t>, kPipeCount> work;

  void index(std::span<const Gap> gaps);
  std::span<const int32_t> visits_of(int gap) const;
  // Outermost first.
  std::vector<int32_t> passes_around(int32_t item) const;
};

// An item of a block, or the place before it, with a pipe.
struct Spot {
  int core;
  int32_t item;
  Pipe pipe;

  int lane() const { return core * kPipeCount + static_cast<int>(pipe); }
  auto operator<=>(const Spot&) const = default;
};

// Two operations touch common bytes, so one must end before the other starts.
struct Demand {
  Spot earlier, later;
  int32_t earlier_declaration, later_declaration;

  bool crosses_cores() const { return earlier.core != later.core; }
  bool operator==(const Demand&) const = default;
};

struct BlockLog {
  const Program* program = nullptr;
  std::array<CoreLog, kCoresPerBlock> cores;
  // By their index.
  std::vector<Channel> channels;
  std::vector<Demand> demands;
  // The block has halted, or has issued more than a log holds.
  bool is_partial = false;
  // It has more turns of a loop than the block ran. See longer_loops.h.
  bool is_imagined = false;
  // Only the demands of these writes are to be trusted then.
  std::set<std::string> writes_in_short_loops;

  const Item& at(const Spot& spot) const { return cores[spot.core].items[spot.item]; }
  int64_t size() const;
  bool trusts(const Demand& demand) const;
};

}  // namespace tilepipe::repair
