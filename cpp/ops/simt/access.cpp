// A thread's loads, stores, atomics and fences.
#include <algorithm>

#include "engines/simt/thread.h"
#include "machine/exec.h"
#include "ops/simt/records.h"
#include "ops/storage/atomics.h"
#include "ops/storage/elements.h"
#include "ops/storage/tensor_views.h"
#include "support/integers.h"

namespace tilepipe::simt {
namespace {

using namespace param;

enum : uint8_t { kContainer, kIndex, kValue, kReplacement, kAtomic };

Slot argument(const Thread& thread, const Instruction& instruction, int param, int item = 0) {
  const Site& site = *instruction.site;
  return thread.slots[site.slots[site.first_leaf[param] + item]];
}

class Locator {
 public:
  Locator(Thread& thread, const Instruction& instruction)
      : thread_(thread),
        instruction_(instruction),
        op_(*instruction.site->op),
        width_(static_cast<int32_t>(bytes_of(operand_dtype(instruction)))) {}

  // Its data is null if there is no such element, which has then been reported.
  Element locate() { return instruction_.site->leaves[0].kind == Kind::Tile ? in_tile() : in_tensor(); }

 private:
  int64_t position(int axis) const { return static_cast<int64_t>(argument(thread_, instruction_, kIndex, axis)); }

  Element in_tile() {
    const TileValue& tile = thread_.tiles[argument(thread_, instruction_, kContainer)];
    if (tile.declaration < 0) return unassigned();
    const Shape2 shape = op_.args[kContainer].type().tile.shape;
    const int64_t corner = tile.first_row * shape.cols + tile.first_col;
    int64_t index = position(0);
    if (op_.args[kIndex].is_list()) {
      const std::array room{shape.rows - tile.first_row, shape.cols - tile.first_col};
      if (!is_within(room.data(), 2)) return outside(tile.declaration, {room[0], room[1]});
      index = index * shape.cols + position(1);
    } else if (const int64_t count = shape.rows * shape.cols - corner; !is_within(&count, 1)) {
      return outside(tile.declaration, {count});
    }
    const int64_t address = tile.address + (corner + index) * width_;
    if (address < 0 || address + width_ > info_of(Space::Vec).size)
      return skip(Code::OutOfBounds, "this is outside UB");
    const Port port(*thread_.owner);
    std::byte* base = port.ub(address + width_);
    return {base + address, base, index, width_, port.ub_memory(), tile.declaration};
  }

  Element in_tensor() {
    const TensorValue& tensor = thread_.tensors[argument(thread_, instruction_, kContainer)];
    const int number = tensor.start.argument;
    if (number < 0) return unassigned();
    int64_t index = 0;
    if (op_.args[kIndex].is_list()) {
      if (!is_within(tensor.shape.data(), tensor.rank))
        return outside(number, {tensor.shape.begin(), tensor.shape.begin() + tensor.rank});
      int64_t strided = 0;
      for (int axis = 0; axis < tensor.rank; ++axis) {
        index = saturating_add(saturating_mul(index, tensor.shape[axis]), position(axis));
        strided = saturating_add(strided, saturating_mul(position(axis), tensor.stride[axis]));
      }
      if (strided != index) return skip(Code::Unsupported, "a SIMT function cannot index a tensor view that has gaps");
    } else {
      const int64_t count = reach_of(tensor, op_.args[kContainer].type());
      if (!is_within(&count, 1)) return outside(number, {count});
      index = position(0);
    }
    const Argument& array = thread_.core->grid->arguments[number];
    const int64_t address = saturating_add(tensor.start.offset, saturating_mul(index, width_));
    if (address < 0 || address > array.bytes - width_)
      return skip(Code::OutOfBounds, cat("byte ", address, " is outside ", name(number), ", which has ", array.bytes));
    if ((address & (width_ - 1)) != 0)
      return skip(Code::Misaligned, cat("byte ", address, " of ", name(number), " is not a multiple of ", width_));
    const bool may_change = Port(*thread_.owner).may_change(number);
    return {array.data + address, array.data, index, width_, argument_memory(number), number, may_change};
  }

  bool is_within(const int64_t* shape, int rank) const {
    for (int axis = 0; axis < rank; ++axis) {
      if (position(axis) < 0 || position(axis) >= shape[axis]) return false;
    }
    return true;
  }

  std::string name(int declaration) const { return name_text(thread_.team->exec.module().declarations[declaration]); }

  Element outside(int declaration, const std::vector<int64_t>& shape) {
    std::vector<int64_t> index(shape.size());
    for (int axis = 0; axis < std::ssize(shape); ++axis) index[axis] = position(axis);
    return skip(Code::OutOfBounds,
                cat("index ", list_text(index), " is outside ", name(declaration), ", which is ", list_text(shape)));
  }

  Element unassigned() { return skip(Code::UndefinedName, "this has not been assigned on the path that led here"); }

  Element skip(Code code, std::string message) {
    thread_.report(instruction_, Severity::Error, code, std::move(message));
    thread_.team->count_fault();
    return {};
  }

  Thread& thread_;
  const Instruction& instruction_;
  const Op& op_;
  const int32_t width_;
};

const Instruction* load(Frame& frame, const Instruction* instruction) {
  Thread& thread = Thread::of(frame);
  const Element element = Locator(thread, *instruction).locate();
  const Slot bits = element.data != nullptr ? thread.team->memory.load(thread, *instruction, element) : 0;
  const DType dtype = operand_dtype(*instruction);
  result(frame, *instruction) = dtype == DType::Bool ? static_cast<Slot>(bits != 0) : extend(bits, dtype);
  ++thread.team->counts.loads;
  return instruction + 1;
}

const Instruction* store(Frame& frame, const Instruction* instruction) {
  Thread& thread = Thread::of(frame);
  if (const Element element = Locator(thread, *instruction).locate(); element.data != nullptr)
    thread.team->memory.store(thread, *instruction, element, argument(thread, *instruction, kValue));
  ++thread.team->counts.stores;
  return instruction + 1;
}

uint64_t combine(uint64_t old, const Thread& thread, const Instruction& instruction) {
  const DType dtype = operand_dtype(instruction);
  return atomic_result(static_cast<Atomic>(argument(thread, instruction, kAtomic)), dtype, extend(old, dtype),
                       argument(thread, instruction, kValue), argument(thread, instruction, kReplacement));
}

const Instruction* update(Frame& frame, const Instruction* instruction) {
  Thread& thread = Thread::of(frame);
  Element element = Locator(thread, *instruction).locate();
  element.replaces = static_cast<Atomic>(argument(thread, *instruction, kAtomic)) == Atomic::Exchange;
  const Slot old = element.data != nullptr ? thread.team->memory.update(thread, *instruction, element, combine) : 0;
  if (!instruction->site->results.empty()) result(frame, *instruction) = extend(old, operand_dtype(*instruction));
  ++thread.team->counts.loads;
  ++thread.team->counts.stores;
  // Other blocks get their turn between two atomics of a thread.
  return frame.owner->turn != nullptr && element.memory >= kOnChipMemories ? frame.pause(instruction + 1)
                                                                           : instruction + 1;
}

void verify_update(Call& call) {
  verify_element_index(call, kContainer, kIndex);
  const DType dtype = call[kContainer].dtype();
  for (const int index : {kValue, kReplacement}) call.cast(index, dtype);
  if (commutes(call[kAtomic].as<Atomic>(), dtype)) call.op.traits = call.op.traits | Trait::Commutes;
  if (bits_of(dtype) > 16) call.returns(Type::scalar(dtype));
}

DTypeSet dtypes_of(Atomic atomic) {
  constexpr DTypeSet kCounters{DType::UInt32, DType::UInt64};
  constexpr DTypeSet kWords = kCounters | DType::Int32 | DType::Int64;
  if (atomic == Atomic::Add || atomic == Atomic::Max || atomic == Atomic::Min) return kWords | kFloats;
  if (atomic == Atomic::Increment || atomic == Atomic::Decrement) return kCounters;
  return atomic >= Atomic::And && atomic <= Atomic::Xor ? kWords : kWords | DType::FP32;
}

// In `atomic_add(t[i, j], x)` the subscript has already been emitted as a read. Takes it back, and gives its operands.
std::vector<Operand> take_subscript(const Call& call) {
  std::vector<Op>& ops = call.builder.region->ops;
  const OpDef& subscript = Registry::global().get("ir.getval");
  const Location& here = *call.op.location;
  const auto read = std::ranges::find_if(ops, [&](const Op& op) {
    return op.def == &subscript && op.results[0] == call[0].value() && op.location->caller == here.caller &&
           std::pair(op.location->line, op.location->column) > std::pair(here.line, here.column);
  });
  if (read == ops.end()) {
    call.fail(Code::TypeMismatch, cat("needs an element of a tile or a tensor, not ", call[0].describe()),
              "write the subscript in the call, as in `pl.simt.atomic_add(t[i, j], 1)`");
  }
  std::vector<Operand> operands = read->args;
  ops.erase(read);
  return operands;
}

Operand expand_atomic(Call& call) {
  const auto atomic = static_cast<Atomic>(call.op.def->variant);
  const bool names_container = call[0].is(Kind::Tile) || call[0].is(Kind::Tensor);
  std::vector<Operand> operands = names_container ? std::vector{call[0]} : take_subscript(call);
  operands.insert(operands.end(), call[1].items().begin(), call[1].items().end());
  for (size_t keyword = 2; keyword < call.op.args.size(); ++keyword) {
    if (!call.op.args[keyword].is_none()) operands.push_back(call.op.args[keyword]);
  }
  const bool compares = atomic == Atomic::Compare;
  if (operands.size() != (compares ? 4 : 3)) {
    call.fail(Code::InvalidArgument, cat("takes an element, as `t[i, j]` or `t, [i, j]`, and then ",
                                         compares ? "`compare` and `value`" : "one value"));
  }
  if (const DTypeSet allowed = dtypes_of(atomic); !allowed.has(operands[0].dtype()))
    call.fail(Code::DTypeMismatch, cat("needs ", allowed.text(), ", not ", operands[0].describe()));
  if (!operands[1].is_list()) operands[1] = std::vector{operands[1]};
  return call.builder.call("ir.simt_atomic",
                           {operands[0], operands[1], operands[2], operands.back(), static_cast<int>(atomic)});
}

template <bool reaches_other_cores>
const Instruction* fence(Frame& frame, const Instruction* instruction) {
  ThreadBlock& team = *Thread::of(frame).team;
  team.tell(
      {reaches_other_cores ? ThreadSync::Action::FenceAllCores : ThreadSync::Action::Fence, Thread::of(frame).id});
  if (reaches_other_cores) team.memory.publish();
  return instruction + 1;
}

const Family family(Scope::SimtFunction, [](Registry& registry) {
  const Param container = tile("container").or_else(Kind::Tensor).in(Space::Vec);
  const Param index = integers("index");
  // A launch puts these two in the place of its body's element accesses.
  registry.add({.name = "ir.simt_load", .params = {container.reads(), index}, .decode = always<load>});
  registry.add(
      {.name = "ir.simt_store", .params = {container.writes(), index, scalar("value")}, .decode = always<store>});
  registry.add(
      {.name = "ir.simt_atomic",
       .params = {container.updates(), index, scalar("value"), scalar("replacement"), integer("kind").constant()},
       .traits = Trait::Atomic,
       .verify = verify_update,
       .decode = always<update>});

  auto add = [&](std::string_view name, Atomic atomic, std::string_view doc) {
    std::vector params{anything("target"), anything("operands").variadic(), integers("offset").keyword().optional()};
    if (atomic == Atomic::Compare) params.push_back(scalar("compare").keyword().optional());
    const bool counts = atomic == Atomic::Increment || atomic == Atomic::Decrement;
    params.push_back(scalar(counts ? "limit" : "value").keyword().optional());
    registry.add(
        {.name = name, .doc = doc, .params = params, .variant = static_cast<int>(atomic), .expand = expand_atomic});
  };
  using enum Atomic;
  add("simt.atomic_add", Add, "Adds to an element, and gives its old value.");
  add("simt.atomic_sub", Sub, "Subtracts from an element, and gives its old value.");
  add("simt.atomic_exch", Exchange, "Replaces an element, and gives its old value.");
  add("simt.atomic_max", Max, "Raises an element to a value, and gives its old value.");
  add("simt.atomic_min", Min, "Lowers an element to a value, and gives its old value.");
  add("simt.atomic_and", And, "Clears bits of an element, and gives its old value.");
  add("simt.atomic_or", Or, "Sets bits of an element, and gives its old value.");
  add("simt.atomic_xor", Xor, "Flips bits of an element, and gives its old value.");
  add("simt.atomic_inc", Increment, "Counts up, from `limit` back to 0, and gives the old value.");
  add("simt.atomic_dec", Decrement, "Counts down, from 0 back to `limit`, and gives the old value.");
  add("simt.atomic_cas", Compare, "Replaces an element that has the bits of `compare`, and gives its old value.");

  registry.add({.name = "simt.threadfence",
                .doc = "Every core sees this thread's earlier writes before its later ones.",
                .traits = {Trait::Fence, Trait::FencesAllCores},
                .decode = always<fence<true>>});
  registry.add({.name = "simt.threadfence_block",
                .doc = "The launch's threads see this thread's earlier writes before its later ones.",
                .traits = Trait::Fence,
                .decode = always<fence<false>>});
});

}  // namespace
}  // namespace tilepipe::simt
