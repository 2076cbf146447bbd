#include "ops/vf/lane_use.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "numerics/lanewise.h"
#include "ops/vf/access.h"

namespace tilepipe::vf {
namespace {

// What is known of a register from the way it was made.
struct History {
  // Its lanes may stand for something else than numbers of its dtype, as after vf.bit_cast.
  bool is_bits = false;
  // It is a constant, whose bits may suit any tile.
  bool is_constant = true;
  // Its elements may lie in wider slots, as after an unpacking load or a conversion.
  bool has_gaps = false;
  // It holds every second element of a run, for which a mask of half the width has the right count.
  bool is_halved = false;
  bool is_computed = false;
  // It is the result of a reduction, whose gaps are no wider slots.
  bool is_reduced = false;
  // It is a maximum or a minimum, with the number of its lane beside it.
  bool has_position = false;
  // The bytes from one element to the next, if narrowing conversions have left them so. 0 if that is not certain.
  std::optional<int> slot;
  // An operation that has skipped some of its elements because its mask was made for another width.
  const Op* thinned_by = nullptr;

  void add(const History& other) {
    is_bits = is_bits || other.is_bits;
    is_constant = is_constant && other.is_constant;
    has_gaps = has_gaps || other.has_gaps;
    is_halved = is_halved || other.is_halved;
    is_computed = is_computed || other.is_computed;
    is_reduced = is_reduced || other.is_reduced;
    has_position = has_position || other.has_position;
    if (other.slot) slot = std::min(*other.slot, slot.value_or(*other.slot));
    if (thinned_by == nullptr) thinned_by = other.thinned_by;
    // A fill of every second lane suits data in wider slots.
    if (has_gaps && thinned_by != nullptr && thinned_by->def->flow == Flow::Copy) thinned_by = nullptr;
  }
};

class LaneUse {
 public:
  LaneUse(Builder& builder, Region& body) : builder_(builder) {
    // The second walk sees what later iterations assign.
    for (int pass = 0; pass < 2; ++pass) walk(body, [&](const Op& op) { learn(op); });
    walk(body, [&](const Op& op) {
      if (is_access(op) && is_store(op) && op.args[kOwn].is(Kind::Register) && !judge_types(op)) judge_store_mask(op);
      if (op.def->flow == Flow::Reduce) judge_mask(op, op.args[0], width_of(op.args[0]));
    });
  }

 private:
  // The mask of an operation on lanes of `width`, if it leaves out lanes because it was made for another width.
  const Operand* misfit_mask(const Op& op, int width, const History& data) const {
    const auto found = std::ranges::find_if(op.args, [&](const Operand& arg) {
      const auto maker = arg.is(Kind::Mask) ? mask_makers_.find(arg.value()) : mask_makers_.end();
      if (maker == mask_makers_.end() || mixed_masks_.contains(arg.value())) return false;
      return width_of(arg) > width ||
             (width_of(arg) < width && !data.is_halved && !data.is_bits && counts_halves(*maker->second));
    });
    return found != op.args.end() ? &*found : nullptr;
  }

  // Whether a mask has a count of 16-bit lanes, which has not been multiplied up. A count of bytes is deliberate.
  bool counts_halves(const Op& maker) const {
    const Operand& count = maker.args[0];
    return width_of(maker.results[0]->type.dtype) == 2 && count.is_scalar() && !products_.contains(count.value()) &&
           count.known_integer().value_or(0) < kRegisterBytes / 2;
  }

  // The operation that has cost a selection or a masked fill some lanes, if any.
  const Op* thins_selection(const Op& op, const History& data) {
    if (op.args.size() < 3 || !op.args[2].is(Kind::Mask) || data.has_gaps) return nullptr;
    if (const Op* comparison = histories_[op.args[2].value()].thinned_by) return comparison;
    const Operand* mask = misfit_mask(op, width_of(op.args[0]), data);
    if (mask == nullptr || (zeros_.contains(op.args[0].value()) && zeros_.contains(op.args[1].value()))) return nullptr;
    // Wider lanes are the usual way to merge the even lanes of one register with the odd ones of another.
    const Operand& made_from = mask_makers_.at(mask->value())->args[0];
    const bool is_fill = data.is_constant && zeros_.contains(op.args[1].value());
    const bool pads = made_from.is_scalar() && histories_[op.args[1].value()].is_constant;
    return is_fill || pads || made_from.is(Kind::Register) ? &op : nullptr;
  }

  // The comparison that has thinned out one of the operation's masks, if any.
  const Op* thinned_mask(const Op& op) {
    for (const Operand& arg : op.args) {
      if (const Op* comparison = arg.is(Kind::Mask) ? histories_[arg.value()].thinned_by : nullptr) return comparison;
    }
    return nullptr;
  }

  int slot_after(const Op& op) {
    // Two registers may fill each other's gaps.
    auto is_data = [&](const Operand& arg) { return arg.is(Kind::Register) && !histories_[arg.value()].is_constant; };
    if (std::ranges::count_if(op.args, is_data) != 1 || !is_data(op.args[0])) return 0;
    const DType to = op.results[0]->type.dtype;
    const int slot = histories_[op.args[0].value()].slot.value_or(0);
    if (op.def->flow == Flow::None && bits_of(to) >= 8 && width_of(to) < width_of(op.args[0]))
      return std::max(slot, width_of(op.args[0]));
    return op.def->flow == Flow::Lanewise ? slot : 0;
  }

  void learn_mask(const Op& op, const History& data) {
    // Masks that are loaded or combined have no certain width.
    const bool is_made =
        !is_access(op) && std::ranges::none_of(op.args, [](const Operand& arg) { return arg.is(Kind::Mask); });
    const bool compares = op.def->flow == Flow::ToBits;
    for (const Operand& arg : op.args) {
      auto is_narrower = [&](const Operand& other) { return other.is(Kind::Mask) && width_of(other) < width_of(arg); };
      if (arg.is(Kind::Mask) && std::ranges::any_of(op.args, is_narrower)) mixed_masks_.insert(arg.value());
    }
    if (is_made || compares) mask_makers_[op.results[0]] = &op;
    if (compares && !data.has_gaps && !data.is_constant && misfit_mask(op, width_of(op.args[0]), data) != nullptr)
      histories_[op.results[0]].thinned_by = &op;
  }

  void learn(const Op& op) {
    if (op.is(Construct::Assign) && op.args[0].is(Kind::Register))
      histories_[op.args[0].value()].add(histories_[op.args[1].value()]);
    if (op.is(Construct::Assign) && products_.contains(op.args[1].value())) products_.insert(op.args[0].value());
    if (op.results.empty() || !op.regions.empty()) return;
    if (op.has(Trait::Multiplies) || (!op.args.empty() && products_.contains(op.args[0].value())))
      products_.insert(op.results[0]);
    History history;
    bool has_register = false, changes_width = false;
    for_each_mention(op, [&](const Operand& leaf) {
      if (!leaf.is(Kind::Register)) return;
      has_register = true;
      // Zeros have no width.
      changes_width =
          changes_width || (width_of(leaf) != width_of(op.results[0]->type.dtype) && !zeros_.contains(leaf.value()));
      history.add(histories_[leaf.value()]);
    });
    if (op.results[0]->type.kind == Kind::Mask) return learn_mask(op, history);
    const DType dtype = op.results[0]->type.dtype;
    if (is_access(op)) {
      history = {.is_bits = dtype != op.args[kPointer].dtype(), .is_constant = false, .has_gaps = !loads_densely(op)};
      history.has_gaps = history.has_gaps || history.is_bits;
    } else if (op.def->flow == Flow::Lanewise) {
      history.is_computed = true;
      if (!history.has_gaps && !history.is_constant && history.thinned_by == nullptr &&
          misfit_mask(op, width_of(dtype), history) != nullptr)
        history.thinned_by = &op;
      if (!history.has_gaps && history.thinned_by == nullptr) history.thinned_by = thinned_mask(op);
      const auto operation = static_cast<Lanewise>(op.def->variant);
      const bool works_on_bits = op.def->variant != 0 && (lanewise::kBitwise | lanewise::kShifts).has(operation);
      if (works_on_bits || (op.args[0].is(Kind::Register) && op.args[0].dtype() != dtype)) history.is_bits = true;
    } else if (has_register && op.def->construct == Construct::None) {
      // Anything else may move lanes, and so bring a position to the front.
      const bool reduces = op.def->flow == Flow::Reduce;
      const bool reinterprets = op.def->flow == Flow::Copy && op.args[0].dtype() != dtype;
      const bool converts = op.def->flow == Flow::None && op.args[0].dtype() != dtype;
      history = {.is_bits = !converts && (history.is_bits || reinterprets || history.has_position),
                 .is_constant = history.is_constant,
                 .has_gaps = history.has_gaps || changes_width || op.def->flow != Flow::Copy,
                 .is_halved = history.is_halved,
                 .is_computed = history.is_computed || op.def->flow != Flow::Copy,
                 .is_reduced = reduces && !history.has_gaps,
                 .has_position = reduces && static_cast<Lanewise>(op.def->variant) != Lanewise::Add,
                 .thinned_by = op.def->flow == Flow::Copy ? thins_selection(op, history) : nullptr};
    } else if (!has_register) {
      history.is_constant = op.def->cost == Cost::Scalar;
      if (history.is_constant && !op.args.empty() && op.args[0].is_scalar() && op.args[0].known_bits(dtype) == 0)
        zeros_.insert(op.results[0]);
    }
    if (op.results.size() == 2) history.is_halved = true;
    history.slot = slot_after(op);
    for (Value result : op.results) histories_[result] = history;
  }

  // Returns whether it has warned.
  bool judge_types(const Op& store) {
    const DType from = store.args[kOwn].dtype(), to = store.args[kPointer].dtype();
    const History& history = histories_[store.args[kOwn].value()];
    if (history.is_bits || history.is_constant) return false;
    // The two fields of a record, such as a sorted value and its index, may have different types.
    if (history.is_halved && !history.is_computed && width_of(from) == width_of(to)) return false;
    const auto [kept, width] = stored_lanes(store);
    const bool has_gaps = history.has_gaps && width_of(from) == 2;
    if (is_float(from) && kept < width_of(from) && kept < width &&
        (has_gaps || (is_float(to) && width_of(to) == kept))) {
      warn(store, Code::DTypeMismatch,
           cat("this store keeps only the low ", kept == 1 ? "byte" : "bytes", " of each ", from,
               " lane, which is no number"),
           has_gaps ? "StoreDist.PACK takes its width from the register; after a conversion from FP32, write "
                      "StoreDist.PACK_B32"
                    : "convert with vf.astype first; if the bits are meant, say so with vf.bit_cast");
      return true;
    }
    if (const int slot = history.slot.value_or(0);
        kept < width && width < kRegisterBytes && slot * kept > width * width_of(from)) {
      warn(
          store, Code::DTypeMismatch,
          cat("the conversions have left one ", from, " in each ", slot,
              " bytes, and this store does not close the gaps"),
          slot == 4 * width_of(from) ? "write StoreDist.PACK4_B32" : "pack lanes as wide as those of the first source");
      return true;
    }
    const bool stores_position = history.has_position && width < kRegisterBytes;
    if (stores_position && is_integer(to) && width_of(to) == width_of(from)) return false;
    const bool are_integers = is_integer(from) && is_integer(to);
    // Two registers may be the halves of wider integers.
    if (are_integers && store.args[kOwn + 1].is(Kind::Register) && width_of(to) == 2 * width_of(from)) return false;
    // Narrow data in wide slots may be stored as the slots.
    if (history.has_gaps && !history.is_reduced && width_of(to) > width_of(from)) return false;
    // Tiles of bytes hold all kinds of data.
    if (from == to || width_of(to) == 1 || (are_integers && (kept == width_of(to) || history.has_gaps))) return false;
    warn(
        store, Code::DTypeMismatch,
        cat("this store copies the bits of ", from, " lanes into a tile of ", to, ", and converts nothing"),
        cat("convert with vf.astype(..., dtype=pl.DT_", to, ") first; if the bits are meant, say so with vf.bit_cast"));
    return true;
  }

  void judge_store_mask(const Op& store) {
    const auto [kept, width] = stored_lanes(store);
    const bool has_indices = store.args.back().is(Kind::Register);
    if (kept == width && !has_indices) judge_mask(store, store.args[kOwn], width);
  }

  void judge_mask(const Op& user, const Operand& data, int width) {
    const History& history = histories_[data.value()];
    const Op* thinned_by = history.thinned_by;
    if (thinned_by == nullptr && !history.has_gaps) thinned_by = thinned_mask(user);
    if (thinned_by == nullptr && !history.has_gaps && misfit_mask(user, width, history) != nullptr) thinned_by = &user;
    const Operand* mask = thinned_by != nullptr ? misfit_mask(*thinned_by, width_of(data), history) : nullptr;
    if (mask == nullptr || std::ranges::count(reported_, mask->value()) > 0) return;
    reported_.push_back(mask->value());
    const Op& maker = *mask_makers_.at(mask->value());
    const std::string effect =
        width_of(*mask) > width_of(data)
            ? cat("it reaches only one in ", width_of(*mask) / width_of(data), " of these ", data.dtype(), " lanes")
            : cat("each of these ", data.dtype(), " lanes uses up ", width_of(data) / width_of(*mask), " of its count");
    warn(*thinned_by, Code::VectorMask,
         cat("the mask from ", line_text(maker.location), " is for ", mask->dtype(), ", so ", effect),
         cat("make the mask with dtype=pl.DT_", data.dtype(), "; without `dtype` it is for FP32"));
  }

  void warn(const Op& op, Code code, std::string message, std::string help) {
    const LocationRef call = std::exchange(builder_.location, op.location);
    builder_.remark(Severity::Warning, code, std::move(message), std::move(help));
    builder_.location = call;
  }

  Builder& builder_;
  std::map<Value, History> histories_;
  std::map<Value, const Op*> mask_makers_;
  // Scalars that are products or start from one, and registers of zeros.
  std::set<Value> products_, zeros_;
  // Masks that are combined with narrower ones, as when the odd lanes are made from the even ones.
  std::set<Value> mixed_masks_;
  std::vector<Value> reported_;
};

}  // namespace

void warn_of_misused_lanes(Call& call) { const LaneUse judged(call.builder, *call.op.regions.at(0)); }

}  // namespace tilepipe::vf
