// Works out how a loop can be swept.
#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "engines/vf/sweep.h"
#include "machine/handlers.h"
#include "numerics/lanewise.h"
#include "support/integers.h"

namespace tilepipe::vf {
namespace {

using Place = Sweep::Place;

constexpr size_t kMaxInstructions = 256;
constexpr int kSlotsPerLine = 64 / sizeof(Slot);

class Planner {
 public:
  // The columns go from slot `first_free` on.
  Planner(const Instruction& entry, int32_t first_free)
      : body_(&entry + 1, entry.jump - 2), index_slot_(entry.slot[0]), first_free_(first_free), end_(first_free) {}

  // Returns false if the loop cannot be swept, or would gain too little.
  bool plan() {
    if (!std::ranges::all_of(body_, [&](const Instruction& each) { return read(each); })) return false;
    if (sweep.accesses.empty() || sweep.accesses.size() > Sweep::kMaxAccesses || !link() || !find_prelude())
      return false;
    find_chains();
    for (Line& line : lines_) choose_kernel(line);
    auto needs_moved_pointer = [&](const Line& line) {
      return line.form.kernel == nullptr &&
             std::ranges::any_of(line.inputs, [&](const Input& each) { return is_moved(each.slot); });
    };
    if (std::ranges::any_of(lines_, needs_moved_pointer)) return false;
    const auto kernels =
        std::ranges::count_if(lines_, [](const Line& line) { return line.form.kernel != nullptr && !line.is_chained; });
    const auto others = std::ranges::count_if(lines_, [](const Line& line) { return !line.is_prelude; }) - kernels;
    if (kernels <= others) return false;
    for (int32_t position = 0; position < std::ssize(lines_); ++position) leave_in_ub(position);
    // Fewer iterations keep the columns of a long body in the CPU's first cache.
    constexpr int32_t kFewSlots = 72 * slot_count(Kind::Register), kFewIterations = 8;
    for (give_columns(); end_ - first_free_ > kFewSlots && sweep.iterations > kFewIterations; give_columns())
      sweep.iterations /= 2;
    emit();
    return true;
  }

  int32_t end() const { return end_; }
  Sweep sweep;

 private:
  // What one instruction of the body writes to one slot.
  struct Version {
    int32_t slot, slots;
    // Positions in the body. A carried value is read before it is written, by the next iteration.
    int32_t maker, last_use, first_carried_use = INT32_MAX;
    bool is_variable = false, needs_frame = false;
    Place place;

    bool is_carried() const { return first_carried_use != INT32_MAX; }
  };
  struct Input {
    int32_t slot;
    // -1 if the loop does not change it.
    int32_t version = -1;
    bool is_carried = false;
  };
  struct Line {
    const Instruction* instruction;
    SweepForm form;
    // By the instruction's slots: first the versions that it makes, and then what it reads.
    std::vector<int32_t> outputs;
    std::vector<Input> inputs;
    int32_t access = -1, chain = 0;
    bool is_prelude = false, is_chained = false, is_dropped = false;

    // Among the inputs.
    size_t first_source() const { return access >= 0 ? kAccessOperands : 0; }
  };

  bool read(const Instruction& instruction) {
    const Site& site = *instruction.site;
    const Op& op = *site.op;
    if (op.has(Trait::MovesPointer)) {
      sweep.moves.push_back(&instruction);
      return true;
    }
    const SweepForm form = op.def->decode_sweep != nullptr ? op.def->decode_sweep(op) : SweepForm{};
    const bool assigns = op.is(Construct::Assign);
    // Nothing is lost if a comparison or a shift of scalars runs more often.
    const bool is_pure = op.has(Trait::Pure) || assigns ||
                         (op.is(Construct::Operator) && !lanewise::kDivisions.has(op.args[2].as<Lanewise>()));
    const auto operands = static_cast<size_t>(site.first_leaf.back());
    // Garbage that arises must be watched.
    if ((is_access(op) ? form.bytes == 0 : !is_pure) || op.has(Trait::LeavesLanes) ||
        std::ranges::count(site.leaves, Kind::Tile, &Site::Leaf::kind) > 0)
      return false;
    const auto position = static_cast<int32_t>(lines_.size());
    Line& line = lines_.emplace_back(Line{&instruction, form});
    for (size_t leaf = assigns ? 1 : 0; leaf < operands; ++leaf) {
      const auto latest = latest_.find(site.slots[leaf]);
      line.inputs.push_back({site.slots[leaf], latest != latest_.end() ? latest->second : -1});
    }
    // An instruction names only its first few slots. The others must hold constants.
    const size_t named = instruction.slot.size() - std::min(site.results.size(), instruction.slot.size());
    size_t leaf = 0, last_value = 0;
    for (const Operand& arg : op.args) {
      for_each_leaf(arg, [&](const Operand& each) {
        leaf += each.is_value() || each.is_literal() ? 1 : 0;
        if (each.is_value() && !each.value()->constant) last_value = leaf;
      });
    }
    if (last_value > named) return false;
    line.inputs.resize(std::min(line.inputs.size(), named));
    auto write = [&](int32_t slot, Value value) {
      line.outputs.push_back(latest_[slot] = static_cast<int32_t>(versions_.size()));
      versions_.push_back({slot, slot_count(value->type.kind), position, position, INT32_MAX, value->variable});
    };
    if (assigns) write(site.slots[0], op.args[0].value());
    for (size_t i = 0; i < site.results.size(); ++i) write(site.results[i], op.results[i]);
    if (!is_access(op)) return true;
    line.access = static_cast<int32_t>(sweep.accesses.size());
    sweep.accesses.push_back({.instruction = &instruction,
                              .first_slot = static_cast<int32_t>(site.results.size()),
                              .writes = is_store(op),
                              .bytes = form.bytes,
                              .begin = position,
                              .end = position});
    return true;
  }

  bool is_moved(int32_t slot) const {
    return std::ranges::any_of(sweep.moves, [&](const Instruction* move) { return move->slot[kPointer] == slot; });
  }

  // Finds the uses of each version. A pointer that moves must do so evenly.
  bool link() {
    auto changes = [&](int32_t slot) { return slot == index_slot_ || latest_.contains(slot); };
    for (const Instruction* move : sweep.moves) {
      if (changes(move->slot[kPointer]) || changes(move->slot[kIndex])) return false;
    }
    for (int32_t position = 0; position < std::ssize(lines_); ++position) {
      Line& line = lines_[position];
      for (Input& input : line.inputs) {
        if (input.version >= 0) versions_[input.version].last_use = position;
        if (input.version >= 0 || !latest_.contains(input.slot)) continue;
        input = {input.slot, latest_[input.slot], true};
        Version& version = versions_[input.version];
        version.first_carried_use = std::min(version.first_carried_use, position);
        version.is_variable = true;
      }
    }
    // Only the last version of a variable outlives the iteration.
    for (Version& version : versions_)
      version.is_variable = version.is_variable && &versions_[latest_[version.slot]] == &version;
    return true;
  }

  bool is_known_early(const Input& input) const {
    return input.version < 0 || lines_[versions_[input.version].maker].is_prelude;
  }

  // Returns false if an address depends on a register.
  bool find_prelude() {
    for (Line& line : lines_) {
      const Op& op = *line.instruction->site->op;
      auto is_register = [](const Site::Leaf& leaf) { return leaf.kind == Kind::Register; };
      line.is_prelude = line.access < 0 && std::ranges::none_of(line.instruction->site->leaves, is_register) &&
                        (op.results.empty() || op.results[0]->type.kind != Kind::Register);
    }
    for (bool has_changed = true; std::exchange(has_changed, false);) {
      for (Line& line : lines_) {
        if (!line.is_prelude ||
            std::ranges::all_of(line.inputs, [&](const Input& each) { return is_known_early(each); }))
          continue;
        line.is_prelude = false;
        has_changed = true;
      }
    }
    return std::ranges::all_of(lines_, [&](const Line& line) {
      return line.access < 0 || (is_known_early(line.inputs[kPointer]) && is_known_early(line.inputs[kIndex]));
    });
  }

  // The prelude is one chain in any case.
  void find_chains() {
    for (int32_t first = 0, last = 0; first < std::ssize(lines_); first = ++last) {
      for (int32_t position = first; position <= last; ++position) {
        for (const Input& input : lines_[position].inputs) {
          if (input.is_carried && !is_known_early(input)) last = std::max(last, versions_[input.version].maker);
        }
      }
      if (last == first) continue;
      for (int32_t position = first; position <= last; ++position) lines_[position].is_chained = true;
      lines_[first].chain = last - first + 1;
    }
  }

  void choose_kernel(Line& line) {
    SweepForm& form = line.form;
    if (form.mask_width != 0 && !is_known_early(line.inputs[line.first_source() + form.sources])) form.kernel = nullptr;
    if (line.is_prelude) form.kernel = nullptr;
    if (line.access >= 0) sweep.accesses[line.access].has_kernel = form.kernel != nullptr;
    if (form.kernel != nullptr) return;
    for (const int32_t output : line.outputs) versions_[output].needs_frame = true;
    for (const Input& input : line.inputs) {
      if (input.version >= 0) versions_[input.version].needs_frame = true;
    }
  }

  // Drops a load or a store that only copies, if the register can lie in UB itself.
  void leave_in_ub(int32_t position) {
    Line& line = lines_[position];
    if (line.access < 0 || line.form.kernel == nullptr || !line.form.copies) return;
    Sweep::Access& access = sweep.accesses[line.access];
    const int32_t number = access.writes ? line.inputs[kAccessOperands].version : line.outputs[0];
    if (number < 0) return;
    Version& version = versions_[number];
    if (version.needs_frame || version.is_variable || version.place.access >= 0 || lines_[version.maker].is_dropped)
      return;
    version.place.access = line.access;
    access.begin = version.maker;
    access.end = version.last_use;
    line.is_dropped = true;
  }

  void give_columns() {
    end_ = first_free_;
    std::multimap<int32_t, int32_t> free_by_slots;
    auto take = [&](int32_t slots, bool is_reusable) {
      if (const auto spare = free_by_slots.find(slots); is_reusable && spare != free_by_slots.end())
        return free_by_slots.extract(spare).mapped();
      end_ = static_cast<int32_t>(round_up(end_, kSlotsPerLine)) + slots * (sweep.iterations + 1);
      return end_ - slots * sweep.iterations;
    };
    sweep.indices = take(1, false);
    std::multimap<int32_t, const Version*> by_last_use;
    for (Version& version : versions_) {
      const Line& maker = lines_[version.maker];
      if (version.place.access >= 0) continue;
      // A running total stays in its own register.
      if (version.first_carried_use == version.maker && version.last_use == version.maker && !maker.is_prelude &&
          !is_read_elsewhere(version)) {
        version.place = {version.slot, 0};
        continue;
      }
      for (; !by_last_use.empty() && by_last_use.begin()->first < version.maker; by_last_use.erase(by_last_use.begin()))
        free_by_slots.emplace(by_last_use.begin()->second->slots, by_last_use.begin()->second->place.slot);
      const bool is_reusable = !version.is_variable && !maker.is_prelude;
      version.place = {take(version.slots, is_reusable), version.slots};
      if (is_reusable) by_last_use.emplace(version.last_use, &version);
    }
  }

  bool is_read_elsewhere(const Version& version) const {
    return std::ranges::any_of(lines_, [&](const Line& line) {
      return &line != &lines_[version.maker] && std::ranges::count(line.inputs, version.slot, &Input::slot) > 0;
    });
  }

  Place place_of(const Input& input) {
    if (input.slot == index_slot_) return {sweep.indices, 1};
    if (input.version < 0) return {input.slot, 0};
    Place place = versions_[input.version].place;
    if (input.is_carried) place.slot -= place.step;
    return place;
  }

  void emit() {
    for (const bool in_prelude : {true, false}) {
      for (const Line& line : lines_) {
        if (line.is_prelude == in_prelude) emit_line(line);
      }
      if (in_prelude) sweep.prelude = sweep.steps.size();
    }
    for (size_t position = 0; position < lines_.size(); ++position) {
      const auto chain = std::span(lines_).subspan(position, lines_[position].chain);
      auto is_step = [](const Line& line) { return !line.is_prelude && !line.is_dropped; };
      if (const auto first = std::ranges::find_if(chain, is_step); first != chain.end()) {
        std::ranges::find(sweep.steps, first->instruction, &Sweep::Step::instruction)->chain =
            static_cast<int32_t>(std::ranges::count_if(chain, is_step));
      }
    }
    for (const Version& version : versions_) {
      if (version.is_variable && version.place.step != 0)
        sweep.variables.push_back({version.slot, version.slots, version.place, version.is_carried()});
    }
  }

  void emit_line(const Line& line) {
    const SweepForm& form = line.form;
    Sweep::Access* access = line.access >= 0 ? &sweep.accesses[line.access] : nullptr;
    if (access != nullptr) {
      access->pointer = place_of(line.inputs[kPointer]);
      access->index = place_of(line.inputs[kIndex]);
      for (const Instruction* move : sweep.moves) {
        if (move->slot[kPointer] == line.inputs[kPointer].slot) access->moves.push_back(move);
      }
    }
    const auto sources = std::span(line.inputs).subspan(line.first_source());
    if (form.kernel != nullptr) {
      const Sweep::MaskUse use{form.mask_width != 0 ? place_of(sources[form.sources]) : Place{}, form.mask_width};
      auto is_same = [&](const Sweep::MaskUse& each) {
        return each.mask.slot == use.mask.slot && each.width == use.width;
      };
      if (use.width != 0 && std::ranges::none_of(sweep.masks, is_same)) sweep.masks.push_back(use);
      sweep.may_saturate_floats = sweep.may_saturate_floats || form.may_saturate_floats;
      sweep.may_saturate_integers = sweep.may_saturate_integers || form.may_saturate_integers;
    }
    if (line.is_dropped) return;
    std::vector<Place>& places = sweep.steps.emplace_back(Sweep::Step{line.instruction, form}).places;
    for (const int32_t output : line.outputs) places.push_back(versions_[output].place);
    if (form.kernel != nullptr && access != nullptr) places.push_back({.access = line.access});
    for (const Input& input : form.kernel != nullptr ? sources.first(form.sources) : line.inputs)
      places.push_back(place_of(input));
  }

  const std::span<const Instruction> body_;
  const int32_t index_slot_, first_free_;
  int32_t end_;
  std::vector<Line> lines_;
  std::vector<Version> versions_;
  // By slot.
  std::map<int32_t, int32_t> latest_;
};

}  // namespace

void plan_sweeps(Routine& routine) {
  const auto first_free = static_cast<int32_t>(routine.slots.size());
  for (size_t position = 0; position < routine.code.size(); ++position) {
    Instruction& entry = routine.code[position];
    if (entry.handler != handlers::enter_for || static_cast<size_t>(entry.jump) > kMaxInstructions) continue;
    Planner planner(entry, first_free);
    if (!planner.plan()) continue;
    routine.spare_slots = std::max(routine.spare_slots, planner.end() - first_free);
    routine.sweeps.resize(routine.code.size());
    routine.sweeps[position] = std::make_shared<const Sweep>(std::move(planner.sweep));
    entry.handler = enter_sweep;
  }
}

}  // namespace tilepipe::vf
