// Tile operations that combine several steps.
#include "layout/transfer.h"
#include "ops/vector/cast.h"
#include "ops/vector/operands.h"
#include "ops/vector/rules.h"

namespace tilepipe {
namespace {

using enum Lanewise;

enum : uint8_t { kOut, kFirst, kSecond, kThird, kTargetType = kThird, kMode };

Matrix scratch_like(const Matrix& model) {
  thread_local AlignedBuffer buffer;
  return scratch_matrix(buffer, model.dtype, model.rows, model.cols);
}

// The first two sources and the result, over the result's valid shape.
struct Operands {
  explicit Operands(Exec& exec)
      : first(read_tile(exec, kFirst, exec.tile(kOut).valid)),
        second(read_operand(exec, kSecond, exec.tile(kOut).valid, scalar)),
        out(exec.access(kOut)) {
    overwrite_mask(exec);
  }
  uint64_t scalar = 0;
  Matrix first, second, out;
};

void run_addc(Exec& exec) {
  const Matrix third = read_tile(exec, kThird, exec.tile(kOut).valid);
  const Operands tiles(exec);
  const Matrix sum = scratch_like(tiles.out);
  compute(exec, Add, sum, {tiles.first, tiles.second});
  compute(exec, Add, tiles.out, {sum, third});
}

// out = a * b + c, with the product rounded.
void multiply_then_add(Exec& exec, const Matrix& out, const Matrix& a, const Matrix& b, const Matrix& c) {
  const Matrix product = scratch_like(out);
  compute(exec, Mul, product, {a, b});
  compute(exec, Add, out, {product, c});
}

void run_mul_add_dst(Exec& exec) {
  const Operands tiles(exec);
  multiply_then_add(exec, tiles.out, tiles.first, tiles.second, tiles.out);
}

void run_fused_mul_add(Exec& exec) {
  const Operands tiles(exec);
  const Matrix& out = tiles.out;
  if (is_float(out.dtype)) {
    compute(exec, MulAdd, out, {out, tiles.first, tiles.second});
  } else {
    multiply_then_add(exec, out, out, tiles.first, tiles.second);
  }
  if (operation_of(exec.op()) == Relu && !is_unsigned(out.dtype)) compute(exec, Relu, out, {out});
}

void verify_axpy(Call& call) {
  if (call[kFirst].dtype() == DType::FP32) call.require_same_dtype(kOut, kFirst);
  call.require_layout(kOut, Layout::ND);
  call.require_layout(kFirst, Layout::ND);
  call.cast(kSecond, call[kFirst].dtype());
  call.cast(kSecond, call[kOut].dtype());
}

void run_axpy(Exec& exec) {
  const Operands tiles(exec);
  Matrix src = tiles.first;
  if (src.dtype != tiles.out.dtype) {
    src = scratch_like(tiles.out);
    convert(src, tiles.first);
  }
  compute(exec, MulAdd, tiles.out, {src, tiles.second, tiles.out});
}

// These are sequences of instructions on the device too, which leave their intermediate result in `lhs`.
void emit_first_step(Call& call) {
  const Lanewise operation = operation_of(call.op);
  std::string_view name = operation == Add ? "add" : "sub";
  if (operation == Mul) name = "mul";
  call.builder.call(name, {call[kFirst], call[kFirst], call[kSecond]});
}

Operand expand_with_relu(Call& call) {
  emit_first_step(call);
  return call.builder.call("relu", {call[kOut], call[kFirst]});
}

void verify_with_cast(Call& call) {
  call.require_layout(kOut, Layout::ND);
  for (const int index : {kFirst, kSecond}) require_like(call, index, kFirst);
  const DType out = call[kOut].dtype();
  if (const auto target = call[kTargetType].as<DType>(); target != out)
    call.fail(Code::DTypeMismatch, cat("has target_type ", target, ", but ", call.name(kOut), " is ", out));
  if (out != call[kFirst].dtype()) require_convertible(call, kOut, kFirst, kMode);
}

Operand expand_with_cast(Call& call) {
  emit_first_step(call);
  if (operation_of(call.op) != Mul) call.builder.call("relu", {call[kFirst], call[kFirst]});
  // With nothing to convert it copies, where `cast` would round to integers.
  if (call[kOut].dtype() == call[kFirst].dtype()) return call.builder.call("muls", {call[kOut], call[kFirst], 1});
  return call.builder.call("cast", {call[kOut], call[kFirst]}, {{"mode", call[kMode]}});
}

void run_partial(Exec& exec) {
  overwrite_mask(exec);
  const Shape2 extent = exec.tile(kOut).valid;
  if (extent.rows == 0 || extent.cols == 0) return;
  const Shape2 first = exec.tile(kFirst).valid;
  const Shape2 second = exec.tile(kSecond).valid;
  const Shape2 both = first == extent ? second : first;
  if ((first != extent && second != extent) || both.rows > extent.rows || both.cols > extent.cols) {
    exec.fault(Code::ShapeMismatch,
               cat("`", exec.op().short_name(), "` needs one source with the valid shape ", extent.text(), " of ",
                   exec.name(kOut), " and the other no larger, but they have ", first.text(), " and ", second.text()));
  }
  const Matrix a = exec.access(kFirst);
  const Matrix b = exec.access(kSecond);
  const Matrix out = exec.access(kOut);
  auto shared = [&](const Matrix& matrix) { return matrix.resized(both.rows, both.cols); };
  exec.carry(out, first == extent ? a : b, Flow::Copy);
  exec.carry(shared(out), shared(a), Flow::Lanewise);
  exec.carry(shared(out), shared(b), Flow::Lanewise);
  const Matrix combined = scratch_like(shared(out));
  compute(exec, operation_of(exec.op()), combined, {shared(a), shared(b)});
  copy(out, first == extent ? a : b);
  copy(shared(out), combined);
}

constexpr DTypeSet kWords = kArithmetic - kBytes - kLongs;

void add_sequences(Registry& registry) {
  auto add = [&](std::string_view name, Lanewise operation, DTypeSet dtypes, bool casts, std::string_view doc) {
    OpDef def{.name = name,
              .doc = doc,
              .params = {ub_tile("out", casts ? DTypeSet::all() : dtypes).writes(), ub_tile("lhs", dtypes).updates(),
                         ub_tile("rhs", dtypes).reads()},
              .flow = Flow::Lanewise,
              .variant = variant_of(operation),
              .verify = casts ? verify_with_cast : require_all_alike,
              .expand = casts ? expand_with_cast : expand_with_relu};
    if (casts) {
      def.params.push_back(param::dtype("target_type"));
      def.params.push_back(
          param::choice("mode", round_mode_enum()).keyword().defaults_to(round_mode_of(Rounding::NearestAway)));
    }
    add_tile_operation(registry, def);
  };
  add("add_relu", Add, kHalfAndFloat | DType::Int32, false, "Takes relu(lhs + rhs), and overwrites `lhs`.");
  add("sub_relu", Sub, kHalfAndFloat, false, "Takes relu(lhs - rhs), and overwrites `lhs`.");
  add("add_relu_cast", Add, kHalfAndFloat, true, "Converts relu(lhs + rhs), and overwrites `lhs`.");
  add("sub_relu_cast", Sub, kHalfAndFloat, true, "Converts relu(lhs - rhs), and overwrites `lhs`.");
  add("mul_cast", Mul, kArithmetic - kBytes, true, "Converts lhs * rhs, and overwrites `lhs`.");
}

void add_partials(Registry& registry) {
  auto add = [&](std::string_view name, Lanewise operation, DTypeSet dtypes, std::string_view doc) {
    add_tile_operation(registry, {.name = name,
                                  .doc = doc,
                                  .params = {ub_tile("out", dtypes).writes(), ub_tile("src0", dtypes).reads(),
                                             ub_tile("src1", dtypes).reads()},
                                  .flow = Flow::Custom,
                                  .variant = variant_of(operation),
                                  .verify = require_all_alike,
                                  .run = run_partial});
  };
  add("partadd", Add, kArithmetic, "Adds where both sources are valid, and copies the valid one elsewhere.");
  add("partmul", Mul, kArithmetic - kLongs,
      "Multiplies where both sources are valid, and copies the valid one elsewhere.");
  add("partmax", Max, kArithmetic, "Takes the larger where both sources are valid, and the valid one elsewhere.");
  add("partmin", Min, kArithmetic, "Takes the smaller where both sources are valid, and the valid one elsewhere.");
}

const Family family([](Registry& registry) {
  add_sequences(registry);
  add_partials(registry);
  auto add = [&](std::string_view name, std::string_view doc, const Param& out,
                 std::initializer_list<std::string_view> sources, void (*run)(Exec&), Lanewise last_step = Add) {
    OpDef def{.name = name,
              .doc = doc,
              .params = {out},
              .flow = Flow::Lanewise,
              .variant = variant_of(last_step),
              .verify = require_all_alike,
              .run = run,
              .rules = {&kNoColumnOperand}};
    for (const std::string_view source : sources) def.params.push_back(ub_tile(source, out.dtypes).reads());
    add_tile_operation(registry, def);
  };
  const Param out = ub_tile("out", kWords).updates();
  add("addc", "Sets `out` to (a + b) + c.", out.writes(), {"a", "b", "c"}, run_addc);
  add("mul_add_dst", "Adds lhs * rhs to `out`, and rounds twice.", out.of(kArithmetic - kBytes), {"lhs", "rhs"},
      run_mul_add_dst);
  add("fused_mul_add", "Sets `out` to lhs * out + rhs, and rounds once.", out, {"lhs", "rhs"}, run_fused_mul_add);
  add("fused_mul_add_relu", "Sets `out` to relu(out * a + b), and rounds once.", out, {"a", "b"}, run_fused_mul_add,
      Relu);
  add_tile_operation(registry,
                     {.name = "axpy",
                      .doc = "Adds alpha * src to `out`, and rounds once.",
                      .params = {out.of(kHalfAndFloat), ub_tile("src", kHalfAndFloat).reads(), Param{"alpha", kNumber}},
                      .flow = Flow::Lanewise,
                      .verify = verify_axpy,
                      .run = run_axpy});
});

}  // namespace
}  // namespace tilepipe
