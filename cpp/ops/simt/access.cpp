// A thread's loads, stores, atomics and fences.
#include <algorithm>
#include <cstring>

#include "numerics/convert.h"
#include "ops/simt/elements.h"
#include "ops/simt/records.h"
#include "ops/storage/atomics.h"
#include "ops/storage/elements.h"
#include "simd/dispatch.h"

namespace tilepipe::simt {
namespace {

using namespace param;

// Calls `visit(position, address)` with each thread's element, which is a T.
template <class T, class Visit>
[[gnu::always_inline]] inline void for_each_element(std::byte* data, const Elements& elements, Visit visit) {
  constexpr int64_t kWidth = sizeof(T);
  const Indices indices = elements.indices;
  const int count = elements.threads.count;
  if (indices.list != nullptr) {
    for (int position = 0; position < count; ++position) visit(position, data + indices.list[position] * kWidth);
  } else {
    for (int position = 0; position < count; ++position)
      visit(position, data + (indices.first + position * indices.step) * kWidth);
  }
}

bool are_adjacent(const Indices& indices) { return indices.list == nullptr && indices.step == 1; }

void read(Slot* results, std::byte* data, const Elements& elements, DType dtype) {
  const int count = elements.threads.count;
  if (are_adjacent(elements.indices)) {
    simd::kernels<simd::ColumnKernels>().load(results, data + elements.indices.first * elements.width, dtype, count);
  } else {
    with_bits_type(dtype, [&]<class T>(T) {
      for_each_element<T>(data, elements,
                          [results](int i, const std::byte* address) { results[i] = peek<T>(address); });
    });
  }
  for (int i = 0; dtype == DType::Bool && i < count; ++i) results[i] = static_cast<Slot>(results[i] != 0);
}

void write(ThreadBlock& team, std::byte* data, const Elements& elements, const Slot* values, DType dtype) {
  // Only a loop that may never end is judged by whether it changes anything.
  const bool compares = team.plan().has_while;
  bool has_changed = !compares;
  with_bits_type(dtype, [&]<class T>(T) {
    if (compares) {
      for_each_element<T>(data, elements, [&](int i, const std::byte* address) {
        has_changed = has_changed || static_cast<T>(peek<T>(address)) != static_cast<T>(values[i]);
      });
    }
    if (are_adjacent(elements.indices)) {
      simd::kernels<simd::ColumnKernels>().store(data + elements.indices.first * elements.width, values, sizeof(T),
                                                 elements.threads.count);
    } else {
      for_each_element<T>(data, elements, [values](int i, std::byte* address) { poke<T>(address, values[i]); });
    }
  });
  if (has_changed) team.memory.count_change();
}

// Thread by thread, in their order. Returns whether any element has changed.
bool combine(Slot* olds, std::byte* data, const Elements& elements, const Instruction& instruction, simd::Lanes values,
             simd::Lanes replacements) {
  const auto atomic = instruction.site->op->args[kAtomic].as<Atomic>();
  const DType dtype = operand_dtype(instruction);
  Slot changes = 0;
  with_bits_type(dtype, [&]<class T>(T) {
    auto apply = [&](auto updated) {
      Slot changed = 0;
      const Slot* value = values.values;
      for_each_element<T>(data, elements, [&, olds, step = values.is_uniform ? 0 : 1](int i, std::byte* address) {
        const Slot old = peek<T>(address), fresh = updated(old, *value, i);
        poke<T>(address, fresh);
        changed |= static_cast<std::make_unsigned_t<T>>(old ^ fresh);
        olds[i] = old;
        value += step;
      });
      changes = changed;
    };
    if (atomic == Atomic::Add && is_integer(dtype)) {
      apply([](Slot old, Slot value, int /*position*/) { return old + value; });
    } else if (atomic == Atomic::Add && dtype == DType::FP32) {
      apply([](Slot old, Slot value, int /*position*/) { return bits_of_float(float_of(old) + float_of(value)); });
    } else {
      apply([&](Slot old, Slot value, int i) { return atomic_result(atomic, dtype, old, value, replacements[i]); });
    }
  });
  return changes != 0;
}

// Other blocks get their turn between two atomics of a thread.
const Instruction* after_update(Thread& thread, const Instruction* instruction, const Elements& elements) {
  if (thread.owner->turn == nullptr || elements.memory < kOnChipMemories) return instruction + 1;
  return thread.wait({Wait::Until::NextRound}, instruction);
}

const Instruction* load(Frame& frame, const Instruction* instruction) {
  ThreadBlock& team = *Thread::of(frame).team;
  Slot bits = 0;
  if (const std::optional<Elements> element = locate(Thread::of(frame), *instruction)) {
    read(&bits, team.memory.admit_one(*instruction, Mode::Read, *element), *element, operand_dtype(*instruction));
    team.count_accesses(*element, Mode::Read);
  }
  result(frame, *instruction) = bits;
  return instruction + 1;
}

bool load_in_crowd(ThreadBlock& team, const Instruction& instruction) {
  std::optional<Elements> elements = locate(team, instruction, Mode::Read);
  std::byte* data = elements ? team.memory.admit(instruction, Mode::Read, *elements) : nullptr;
  if (data == nullptr) return false;
  team.count_accesses(*elements, Mode::Read);
  auto fill = [&](Slot* results) {
    read(results, data, *elements, operand_dtype(instruction));
    return true;
  };
  if (elements->indices.lowest < elements->indices.highest) return team.set(instruction.slot[0], fill);
  Slot shared = 0;
  elements->threads.count = 1;
  fill(&shared);
  team.set_line(instruction.slot[0], shared);
  return true;
}

const Instruction* store(Frame& frame, const Instruction* instruction) {
  ThreadBlock& team = *Thread::of(frame).team;
  const Slot value = frame.slots[slot_of(*instruction, kValue)];
  if (const std::optional<Elements> element = locate(Thread::of(frame), *instruction)) {
    write(team, team.memory.admit_one(*instruction, Mode::Write, *element, value), *element, &value,
          operand_dtype(*instruction));
    team.count_accesses(*element, Mode::Write);
  }
  return instruction + 1;
}

bool store_in_crowd(ThreadBlock& team, const Instruction& instruction) {
  const std::optional<Elements> elements = locate(team, instruction, Mode::Write);
  if (!elements) return false;
  const Slot* values = team.listed(slot_of(instruction, kValue), 3);
  std::byte* data = team.memory.admit(instruction, Mode::Write, *elements, values);
  if (data == nullptr) return false;
  write(team, data, *elements, values, operand_dtype(instruction));
  team.count_accesses(*elements, Mode::Write);
  return true;
}

const Instruction* update(Frame& frame, const Instruction* instruction) {
  ThreadBlock& team = *Thread::of(frame).team;
  const std::optional<Elements> element = locate(Thread::of(frame), *instruction);
  Slot old = 0;
  if (element) {
    const bool replaces = instruction->site->op->args[kAtomic].as<Atomic>() == Atomic::Exchange;
    std::byte* data = team.memory.admit_one(*instruction, Mode::Atomic, *element, 0, replaces);
    auto exchange = [&] {
      const bool has_changed =
          combine(&old, data, *element, *instruction, {&frame.slots[slot_of(*instruction, kValue)]},
                  {&frame.slots[slot_of(*instruction, kReplacement)]});
      if (has_changed) team.memory.count_change();
      team.memory.tell_of_atomic(*instruction, *element, has_changed);
    };
    team.memory.exclusively(*element, std::ref(exchange));
    team.count_accesses(*element, Mode::Atomic);
  }
  if (instruction->site->has_result()) result(frame, *instruction) = old;
  return element ? after_update(Thread::of(frame), instruction, *element) : instruction + 1;
}

bool update_in_crowd(ThreadBlock& team, const Instruction& instruction) {
  const std::optional<Elements> elements = locate(team, instruction, Mode::Atomic);
  std::byte* data = elements ? team.memory.admit(instruction, Mode::Atomic, *elements) : nullptr;
  if (data == nullptr) return false;
  const simd::Lanes values = team.lanes_of(slot_of(instruction, kValue), 3);
  const simd::Lanes replacements = team.lanes_of(slot_of(instruction, kReplacement), 4);
  auto fill = [&](Slot* olds) {
    auto exchange = [&] {
      if (combine(olds, data, *elements, instruction, values, replacements)) team.memory.count_change();
    };
    team.memory.exclusively(*elements, std::ref(exchange));
    return true;
  };
  instruction.site->has_result() ? team.set(instruction.slot[0], fill) : fill(team.buffer(5));
  team.count_accesses(*elements, Mode::Atomic);
  after_update(team.frame, &instruction, *elements);
  return true;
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
  return instruction + 1;
}

const Family family(Scope::SimtFunction, [](Registry& registry) {
  const Param container = tile("container").or_else(Kind::Tensor).in(Space::Vec);
  const Param index = integers("index");
  // A launch puts these two in the place of its body's element accesses.
  registry.add({.name = "ir.simt_load",
                .params = {container.reads(), index},
                .decode = always<load>,
                .decode_crowd = always<load_in_crowd>});
  registry.add({.name = "ir.simt_store",
                .params = {container.writes(), index, scalar("value")},
                .decode = always<store>,
                .decode_crowd = always<store_in_crowd>});
  registry.add(
      {.name = "ir.simt_atomic",
       .params = {container.updates(), index, scalar("value"), scalar("replacement"), integer("kind").constant()},
       .traits = Trait::Atomic,
       .verify = verify_update,
       .decode = always<update>,
       .decode_crowd = always<update_in_crowd>});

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
