// Indivisible updates of one element of global memory by the scalar unit, and the marks of loops that spin on one.
#include "ops/storage/atomics.h"

#include <cmath>
#include <utility>

#include "machine/exec.h"
#include "numerics/convert.h"
#include "numerics/lanewise.h"
#include "ops/storage/elements.h"

namespace tilepipe {
namespace {

using namespace param;

enum : uint8_t { kTensor, kOffset, kOperand, kReplacement };

Slot updated(const Exec& exec, Atomic atomic, Slot old) {
  return atomic_result(atomic, exec[kTensor].dtype(), old, exec.bits(kOperand),
                       atomic == Atomic::Compare ? exec.bits(kReplacement) : 0);
}

void run_atomic(Exec& exec) {
  const auto atomic = static_cast<Atomic>(exec.op().def->variant);
  // A result that nothing uses has been dropped, and then nothing can depend on what the core saw.
  const bool observes = !exec.site.results.empty();
  if (observes) exec.set_result(0);
  const Matrix element = exec.touch({.event = exec.event,
                                     .matrix = element_at(exec, kTensor, kOffset),
                                     .mode = Mode::Atomic,
                                     .replaces = atomic == Atomic::Store || atomic == Atomic::Exchange});
  const Slot old = element.get(0, 0);
  const Slot fresh = atomic == Atomic::Load ? old : updated(exec, atomic, old);
  if (observes) exec.set_result(old);
  if (fresh != old) {
    element.set(0, 0, fresh);
    exec.core.spin.end();
  }
  exec.audience().tell<&Observer::used_atomic>(Topic::Sync, exec.event, element.at(0, 0), observes, fresh != old);
}

void verify_atomic(Call& call) {
  const DType dtype = call[kTensor].dtype();
  for (int i = kOperand; i < std::ssize(call.op.args); ++i) {
    if (is_float(call[i].dtype()) && !is_float(dtype))
      call.fail(Code::DTypeMismatch, cat("needs an integer for a tensor of ", dtype, ", not ", call[i].describe()));
    call.cast(i, dtype);
  }
  const auto atomic = static_cast<Atomic>(call.op.def->variant);
  if (commutes(atomic, dtype)) call.op.traits = call.op.traits | Trait::Commutes;
  if (atomic != Atomic::Store) call.returns(Type::scalar(dtype));
}

void run_spin(Exec& exec) {
  Spin& spin = exec.core.spin;
  bool is_idle = spin.loop.site == &exec.site;
  spin.variables.resize(exec[0].items().size());
  for (int i = 0; i < std::ssize(spin.variables); ++i)
    is_idle = std::exchange(spin.variables[i], exec.bits(0, i)) == exec.bits(0, i) && is_idle;
  if (is_idle) {
    ++spin.idle;
    exec.core.gives_way = true;
  } else {
    spin.end();
  }
  spin.loop = exec.event;
}

const Family family([](Registry& registry) {
  const DTypeSet counters{DType::UInt32, DType::UInt64};
  const DTypeSet whole = counters | DTypeSet{DType::Int32, DType::Int64};
  const DTypeSet numbers = whole | DType::FP32;
  auto add = [&](std::string_view name, Atomic atomic, DTypeSet dtypes, const std::vector<std::string_view>& operands,
                 std::string_view doc) {
    const Param target = tensor("tensor").of(dtypes);
    std::vector<Param> params{atomic == Atomic::Load ? target.reads() : target.updates(), integer("offset")};
    for (const std::string_view operand : operands) params.push_back(scalar(operand));
    registry.add({.name = name,
                  .doc = doc,
                  .params = std::move(params),
                  .traits = Trait::Atomic,
                  .variant = static_cast<int>(atomic),
                  .verify = verify_atomic,
                  .run = run_atomic});
  };
  add("atomic_load", Atomic::Load, numbers, {}, "Reads an element past the data cache.");
  add("atomic_store", Atomic::Store, numbers, {"value"}, "Writes an element past the data cache.");
  add("atomic_add", Atomic::Add, numbers, {"value"}, "Adds to an element, and gives its old value.");
  add("atomic_sub", Atomic::Sub, numbers, {"value"}, "Subtracts from an element, and gives its old value.");
  add("atomic_exch", Atomic::Exchange, numbers, {"value"}, "Replaces an element, and gives its old value.");
  add("atomic_max", Atomic::Max, numbers, {"value"}, "Raises an element to `value`, and gives its old value.");
  add("atomic_min", Atomic::Min, numbers, {"value"}, "Lowers an element to `value`, and gives its old value.");
  add("atomic_and", Atomic::And, whole, {"value"}, "Clears the bits that `value` lacks, and gives the old value.");
  add("atomic_or", Atomic::Or, whole, {"value"}, "Sets the bits that `value` has, and gives the old value.");
  add("atomic_xor", Atomic::Xor, whole, {"value"}, "Flips the bits that `value` has, and gives the old value.");
  add("atomic_inc", Atomic::Increment, counters, {"limit"}, "Counts up, from `limit` to 0, and gives the old value.");
  add("atomic_dec", Atomic::Decrement, counters, {"limit"}, "Counts down, from 0 to `limit`, and gives the old value.");
  add("atomic_cas", Atomic::Compare, numbers, {"compare", "value"},
      "Replaces an element whose bits equal those of `compare`, and gives its old value.");

  registry.add({.name = "ir.spin", .params = {{"variables", Kind::List}}, .run = run_spin});
  registry.add({.name = "ir.end_spin", .run = [](Exec& exec) { exec.core.spin.end(); }});
});

}  // namespace

Slot atomic_result(Atomic atomic, DType dtype, Slot old, Slot operand, Slot replacement) {
  if (atomic == Atomic::Add && dtype == DType::FP32) return bits_of_float(float_of(old) + float_of(operand));
  auto apply = [&](Lanewise operation) { return compute_lane(operation, dtype, old, operand); };
  auto is_nan = [&](Slot bits) { return is_float(dtype) && std::isnan(to_double(bits, dtype)); };
  // As boards are reported to do it in SIMT code: a NaN loses to any number.
  if ((atomic == Atomic::Max || atomic == Atomic::Min) && (is_nan(old) || is_nan(operand)))
    return is_nan(operand) ? old : operand;
  switch (atomic) {
    case Atomic::Add: return apply(Lanewise::Add);
    case Atomic::Sub: return apply(Lanewise::Sub);
    case Atomic::Max: return apply(Lanewise::Max);
    case Atomic::Min: return apply(Lanewise::Min);
    case Atomic::And: return apply(Lanewise::And);
    case Atomic::Or: return apply(Lanewise::Or);
    case Atomic::Xor: return apply(Lanewise::Xor);
    case Atomic::Increment: return old >= operand ? 0 : old + 1;
    case Atomic::Decrement: return old == 0 || old > operand ? operand : old - 1;
    case Atomic::Compare: return old == operand ? replacement : old;
    default: return operand;
  }
}

}  // namespace tilepipe
