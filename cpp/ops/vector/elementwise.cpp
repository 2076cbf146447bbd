// Tile operations that work element by element. The valid shape of `out` sets the extent.
#include "layout/transfer.h"
#include "ops/vector/operands.h"
#include "ops/vector/rules.h"

namespace tilepipe {
namespace {

using enum Lanewise;

enum : uint8_t { kOut, kLhs, kRhs, kLast };

void run_unary(Exec& exec) {
  overwrite_mask(exec);
  const Matrix src = read_tile(exec, kLhs, exec.tile(kOut).valid);
  compute(exec, operation_of(exec.op()), exec.access(kOut), {src});
}

// Not an error, as kernels also compute on padding that they never use.
void check_shift_counts(Exec& exec, const Matrix& counts) {
  if (counts.empty()) return;
  const int width = bits_of(counts.dtype);
  const Matrix merged = fold_columns(exec, Or, counts.col.stride == 0 ? counts.resized(1, 1) : counts);
  if (fold_rows(exec, Or, merged).get(0, 0) < static_cast<uint64_t>(width)) return;
  exec.report(Severity::Warning, Code::InvalidArgument,
              cat("`", exec.op().short_name(), "` has a count that is not from 0 to ", width - 1),
              "the device's result is not defined; here every bit is shifted out");
}

void run_binary(Exec& exec) {
  overwrite_mask(exec);
  const Shape2 extent = exec.tile(kOut).valid;
  uint64_t scalar = 0;
  const Matrix lhs = read_tile(exec, kLhs, extent);
  const Matrix rhs = read_operand(exec, kRhs, extent, scalar);
  const Lanewise operation = operation_of(exec.op());
  if (lanewise::kShifts.has(operation)) check_shift_counts(exec, rhs);
  compute(exec, operation, exec.access(kOut), {lhs, rhs});
}

void verify_binary(Call& call) {
  const Lanewise operation = operation_of(call.op);
  const DType dtype = call[kOut].dtype();
  if (lanewise::kShifts.has(operation) && call[kRhs].is_scalar())
    call.require_range(kRhs, 0, bits_of(dtype) - 1, Code::InvalidArgument);
  require_all_alike(call);
  if ((operation == Div || operation == Rem) && is_integer(dtype) && call[kRhs].known_integer() == 0)
    call.fail(Code::DivisionByZero, "divides an integer by zero");
}

void run_xor(Exec& exec) {
  auto bytes = [&](int param) {
    const Matrix matrix = exec.matrix(param);
    const int64_t size = bytes_of(matrix.dtype);
    return std::pair(matrix.address + matrix.index(0, 0) * size,
                     matrix.address + (matrix.index(matrix.rows - 1, matrix.cols - 1) + 1) * size);
  };
  const auto [begin, end] = bytes(kLast);
  for (const int param : {kOut, kLhs, kRhs}) {
    if (exec[param].is_scalar() || bytes(param).second <= begin || end <= bytes(param).first) continue;
    exec.report(Severity::Error, Code::InvalidArgument,
                cat("`", exec.op().short_name(), "` needs a `tmp` that does not overlap ", exec.name(param)));
  }
  run_binary(exec);
}

struct Unary {
  std::string_view name;
  Lanewise operation;
  DTypeSet dtypes;
  std::string_view doc;
};

constexpr std::array kUnary{
    Unary{"neg", Neg, kArithmetic - kBytes, "Negates each element."},
    Unary{"abs", Abs, (kSignedIntegers - kLongs) | kHalfAndFloat, "Takes the absolute value of each element."},
    Unary{"relu", Relu, kHalfAndFloat | DType::Int32, "Replaces negative elements by zero."},
    Unary{"not_", Not, kIntegers - kLongs, "Inverts every bit."},
    Unary{"exp", Exp, kHalfAndFloat, "Raises e to the power of each element."},
    Unary{"log", Log, kHalfAndFloat, "Takes the natural logarithm of each element."},
    Unary{"sqrt", Sqrt, kHalfAndFloat, "Takes the square root of each element."},
    Unary{"rsqrt", Rsqrt, kHalfAndFloat, "Takes one over the square root of each element."},
    Unary{"recip", Recip, kHalfAndFloat, "Takes one over each element."},
};

struct Binary {
  std::string_view name;
  // The spelling that takes a scalar only.
  std::string_view scalar_name;
  Lanewise operation;
  DTypeSet dtypes;
  std::string_view doc;
};

constexpr DTypeSet kDivisible = kArithmetic - kBytes - DType::BF16;

constexpr std::array kBinary{
    Binary{"add", "adds", Add, kArithmetic, "Adds `rhs` to each element."},
    Binary{"sub", "subs", Sub, kArithmetic, "Subtracts `rhs` from each element."},
    Binary{"mul", "muls", Mul, kArithmetic - kBytes, "Multiplies each element by `rhs`."},
    Binary{"div", "divs", Div, kDivisible, "Divides each element by `rhs`; integers round toward zero."},
    Binary{"rem", "rems", Rem, kDivisible,
           "Takes the remainder of a division by `rhs`, which floors floats and cuts integers toward zero."},
    Binary{"ir.maximum", "maxs", Max, kArithmetic, "Takes the larger of each element and `rhs`."},
    Binary{"ir.minimum", "mins", Min, kArithmetic, "Takes the smaller of each element and `rhs`."},
    Binary{"and_", "ands", And, kIntegers - kLongs, "Takes the bitwise AND of each element and `rhs`."},
    Binary{"or_", "ors", Or, kIntegers - kLongs, "Takes the bitwise OR of each element and `rhs`."},
    Binary{"xor", "xors", Xor, kIntegers - kLongs, "Takes the bitwise XOR of each element and `rhs`."},
    Binary{"shl", "shls", Shl, kIntegers, "Shifts each element left by `rhs` bits."},
    Binary{"shr", "shrs", Shr, kIntegers,
           "Shifts each element right by `rhs` bits, keeping the sign of a signed type."},
};

void add_binary(Registry& registry, const Binary& binary) {
  const KindSet scalars = binary.dtypes.has(DType::FP32) ? kNumber : Kind::Integer;
  OpDef def{.name = binary.name,
            .doc = binary.doc,
            .params = {ub_tile("out", binary.dtypes).writes(), ub_tile("lhs", binary.dtypes).reads(),
                       ub_tile("rhs", binary.dtypes).reads().or_else(scalars)},
            .flow = Flow::Lanewise,
            .cost = cost_of(binary.operation),
            .variant = variant_of(binary.operation),
            .verify = verify_binary,
            .decode = binary.operation == Xor ? nullptr : decode_elementwise,
            .run = binary.operation == Xor ? run_xor : run_binary,
            .rules = {&kNoColumnOperand}};
  if (binary.operation == And || binary.operation == Or) def.rules.push_back(&kOneTileType);
  if (binary.operation == Xor) def.params.push_back(workspace());
  const Rules shared = def.rules;
  if (binary.operation == Rem || lanewise::kShifts.has(binary.operation)) def.rules.push_back(&kScalarSpelling);
  add_tile_operation(registry, def);
  def.rules = shared;
  def.name = binary.scalar_name;
  def.params[kRhs] = Param{"rhs", scalars};
  add_tile_operation(registry, def);
}

// With `dim`, `maximum` and `minimum` are reductions, and `rhs` is their `tmp`.
Operand expand_extreme(Call& call) {
  const bool largest = operation_of(call.op) == Max;
  std::string_view name = largest ? "ir.maximum" : "ir.minimum";
  if (!call[kLast].is_none()) {
    if (call[kRhs].is_scalar()) call.fail(Code::TypeMismatch, "with `dim` needs a scratch tile as its third argument");
    verify_reduction(call);
    name = dim_of(call) == kPerRow ? (largest ? "row_max" : "row_min") : (largest ? "col_max" : "col_min");
  }
  return call.builder.call(name, {call[kOut], call[kLhs], call[kRhs]});
}

void add_extreme(Registry& registry, std::string_view name, Lanewise operation, std::string_view doc) {
  add_tile_operation(registry, {.name = name,
                                .doc = doc,
                                .params = {ub_tile("out", kArithmetic).writes(), ub_tile("lhs", kArithmetic).reads(),
                                           ub_tile("rhs").reads().or_else(kNumber),
                                           param::integer("dim").constant().keyword().optional()},
                                .flow = Flow::Lanewise,
                                .variant = variant_of(operation),
                                .expand = expand_extreme});
}

void verify_fill(Call& call) {
  convert_scalar(call, kLhs, kOut);
  if (call.tile(kOut).space == Space::Vec) {
    call.require_core(CoreKind::Vector, "fills UB");
    call.require_layout(kOut, Layout::ND);
  } else {
    call.require_core(CoreKind::Cube, "fills L1");
    call.op.pipe = Pipe::MTE2;
  }
}

void run_fill(Exec& exec) {
  if (exec.op().pipe == Pipe::V) overwrite_mask(exec);
  fill(exec.access(kOut), exec.bits(kLhs));
}

const Family family([](Registry& registry) {
  for (const Unary& unary : kUnary) {
    add_tile_operation(
        registry, {.name = unary.name,
                   .doc = unary.doc,
                   .params = {ub_tile("out", unary.dtypes).writes(), ub_tile("src", unary.dtypes).reads()},
                   .flow = Flow::Lanewise,
                   .cost = cost_of(unary.operation),
                   .variant = variant_of(unary.operation),
                   .verify = require_all_alike,
                   .decode = decode_elementwise,
                   .run = run_unary,
                   .rules = unary.operation == Neg || unary.operation == Recip ? Rules{} : Rules{&kNoColumnOperand}});
  }
  for (const Binary& binary : kBinary) add_binary(registry, binary);
  add_extreme(registry, "maximum", Max,
              "Takes the larger of each element and `rhs`, or with `dim` the largest of each row (0) or column (1).");
  add_extreme(registry, "minimum", Min,
              "Takes the smaller of each element and `rhs`, or with `dim` the smallest of each row (0) or column (1).");
  registry.add({.name = "expands",
                .doc = "Fills a tile with a scalar.",
                .params = {param::tile("out").in({Space::Vec, Space::Mat}).of(kArithmetic).writes(),
                           Param{"scalar", kNumber}.by_position(kAugust)},
                .pipe = Pipe::V,
                .cost = Cost::Vector,
                .verify = verify_fill,
                .run = run_fill});
});

}  // namespace
}  // namespace tilepipe
