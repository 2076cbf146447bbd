// Functions of floats. Each is computed in double precision and rounded once to the dtype of its arguments.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "numerics/special_functions.h"
#include "ops/simt/crowds.h"
#include "ops/simt/records.h"

namespace tilepipe::simt {
namespace {

using namespace param;

struct Reals {
  double x, y, z, w;
  DType dtype;
};

// What a function gives, or what it takes: Scaled has an integer as its second argument, Special takes only FP32, and
// Ordered an integer and then FP32.
enum class Form : uint8_t { Real, Scaled, Special, Ordered, Truth, Integer };

struct RealFunction {
  std::string_view name;
  int arity;
  std::string_view doc;
  double (*compute)(const Reals& a);
  Form form = Form::Real;
  Names names = {};
};

// Whole turns are taken off exactly, so that the zeros are exact.
double sin_pi(double x) {
  const double turn = std::remainder(x, 2);
  if (turn == std::trunc(turn)) return std::copysign(0, x);
  return std::sin(std::numbers::pi * (std::abs(turn) > 0.5 ? std::copysign(1, turn) - turn : turn));
}

double cos_pi(double x) { return std::sin(std::numbers::pi * (0.5 - std::abs(std::remainder(x, 2)))); }

// As measured on boards, a positive FP32 subnormal counts as zero.
double reciprocal_root(const Reals& a) {
  return 1 / std::sqrt(a.dtype == DType::FP32 && a.x > 0 && a.x < 0x1p-126 ? 0 : a.x);
}

// An inexact sum is made odd, so that rounding it again to a narrower type is still right.
double fused(const Reals& a) {
  const double product = a.x * a.y;
  const double total = product + a.z;
  if (!std::isfinite(total)) return total;
  const double from_addend = total - product;
  const double error = (product - (total - from_addend)) + (a.z - from_addend);
  // Without branches, as the data decides them.
  const auto bits = std::bit_cast<uint64_t>(total);
  const uint64_t is_inexact = error != 0, was_rounded_up = (bits ^ std::bit_cast<uint64_t>(error)) >> 63;
  return std::bit_cast<double>((bits - (is_inexact & was_rounded_up)) | is_inexact);
}

double next_after(const Reals& a) {
  if (std::isunordered(a.x, a.y) || a.x == a.y) return std::isnan(a.x) ? a.x : a.y;
  if (a.x == 0) return std::copysign(real_of(1, a.dtype), a.y);
  return real_of(bits_of_real(a.x, a.dtype) + ((a.x < a.y) == (a.x > 0) ? 1 : -1), a.dtype);
}

double norm(const Reals& a) { return std::hypot(std::hypot(a.x, a.y), std::hypot(a.z, a.w)); }
double reciprocal_norm(const Reals& a) { return 1 / norm(a); }
double scaled(const Reals& a) { return std::ldexp(a.x, static_cast<int>(std::clamp(a.y, -1000.0, 1000.0))); }
double rectified(double x) { return x <= 0 ? 0 : x; }

double log_gamma(const Reals& a) {
  // std::lgamma writes a global.
  int sign = 0;
  return lgamma_r(a.x, &sign);
}

double exponent(const Reals& a) {
  if (std::isinf(a.x)) return INT32_MAX;
  return a.x == 0 || std::isnan(a.x) ? INT32_MIN : std::logb(a.x);
}

constexpr Names kAxes{"x", "y", "z", "w"};

using A = const Reals&;
constexpr auto kFunctions = std::to_array<RealFunction>({
    {"simt.sqrt", 1, "The square root.", [](A a) { return std::sqrt(a.x); }},
    {"simt.rsqrt", 1, "1 / sqrt(value).", reciprocal_root},
    {"simt.rcp", 1, "1 / value.", [](A a) { return 1 / a.x; }},
    {"simt.cbrt", 1, "The cube root.", [](A a) { return std::cbrt(a.x); }},
    {"simt.rcbrt", 1, "1 / cbrt(value).", [](A a) { return 1 / std::cbrt(a.x); }},
    {"simt.exp", 1, "e to the power value.", [](A a) { return std::exp(a.x); }},
    {"simt.exp2", 1, "2 to the power value.", [](A a) { return std::exp2(a.x); }},
    {"simt.exp10", 1, "10 to the power value.", [](A a) { return std::pow(10.0, a.x); }},
    {"simt.expm1", 1, "exp(value) - 1.", [](A a) { return std::expm1(a.x); }},
    {"simt.log", 1, "The natural logarithm.", [](A a) { return std::log(a.x); }},
    {"simt.log2", 1, "The logarithm to base 2.", [](A a) { return std::log2(a.x); }},
    {"simt.log10", 1, "The logarithm to base 10.", [](A a) { return std::log10(a.x); }},
    {"simt.log1p", 1, "log(1 + value).", [](A a) { return std::log1p(a.x); }},
    {"simt.logb", 1, "The binary exponent, as a float.", [](A a) { return std::logb(a.x); }},
    {"simt.ilogb", 1, "The binary exponent, as an integer.", exponent, Form::Integer},
    {"simt.sin", 1, "The sine.", [](A a) { return std::sin(a.x); }},
    {"simt.cos", 1, "The cosine.", [](A a) { return std::cos(a.x); }},
    {"simt.tan", 1, "The tangent.", [](A a) { return std::tan(a.x); }},
    {"simt.sinpi", 1, "sin(pi * value).", [](A a) { return sin_pi(a.x); }},
    {"simt.cospi", 1, "cos(pi * value).", [](A a) { return cos_pi(a.x); }},
    {"simt.tanpi", 1, "tan(pi * value).", [](A a) { return sin_pi(a.x) / cos_pi(a.x); }},
    {"simt.asin", 1, "The inverse sine.", [](A a) { return std::asin(a.x); }},
    {"simt.acos", 1, "The inverse cosine.", [](A a) { return std::acos(a.x); }},
    {"simt.atan", 1, "The inverse tangent.", [](A a) { return std::atan(a.x); }},
    {"simt.sinh", 1, "The hyperbolic sine.", [](A a) { return std::sinh(a.x); }},
    {"simt.cosh", 1, "The hyperbolic cosine.", [](A a) { return std::cosh(a.x); }},
    {"simt.tanh", 1, "The hyperbolic tangent.", [](A a) { return std::tanh(a.x); }},
    {"simt.asinh", 1, "The inverse hyperbolic sine.", [](A a) { return std::asinh(a.x); }},
    {"simt.acosh", 1, "The inverse hyperbolic cosine.", [](A a) { return std::acosh(a.x); }},
    {"simt.atanh", 1, "The inverse hyperbolic tangent.", [](A a) { return std::atanh(a.x); }},
    {"simt.erf", 1, "The error function.", [](A a) { return std::erf(a.x); }},
    {"simt.erfc", 1, "1 - erf(value).", [](A a) { return std::erfc(a.x); }},
    {"simt.normcdf", 1, "The standard normal distribution function.",
     [](A a) { return std::erfc(-a.x / std::numbers::sqrt2) / 2; }},
    {"simt.lgamma", 1, "log(abs(gamma(value))).", log_gamma},
    {"simt.tgamma", 1, "The gamma function.", [](A a) { return std::tgamma(a.x); }},
    {"simt.saturate", 1, "Clamps to 0..1; NaN gives 0.", [](A a) { return a.x > 0 ? std::min(a.x, 1.0) : 0; }},
    {"simt.isnan", 1, "Whether it is NaN.", [](A a) -> double { return std::isnan(a.x); }, Form::Truth},
    {"simt.isinf", 1, "Whether it is infinite.", [](A a) -> double { return std::isinf(a.x); }, Form::Truth},
    {"simt.isfinite", 1, "Whether it is finite.", [](A a) -> double { return std::isfinite(a.x); }, Form::Truth},
    {"simt.signbit", 1, "Whether its sign bit is set.", [](A a) -> double { return std::signbit(a.x); }, Form::Truth},
    {"simt.pow", 2, "lhs to the power rhs.", [](A a) { return std::pow(a.x, a.y); }},
    {"simt.atan2",
     2,
     "The angle whose tangent is y / x.",
     [](A a) { return std::atan2(a.x, a.y); },
     Form::Real,
     {"y", "x"}},
    {"simt.hypot", 2, "The length of (lhs, rhs).", norm},
    {"simt.rhypot", 2, "1 / hypot(lhs, rhs).", reciprocal_norm},
    {"simt.fmod", 2, "The remainder with the sign of lhs.", [](A a) { return std::fmod(a.x, a.y); }},
    {"simt.remainder", 2, "The remainder nearest to zero.", [](A a) { return std::remainder(a.x, a.y); }},
    {"simt.fdim", 2, "lhs - rhs if that is positive, else 0.", [](A a) { return std::fdim(a.x, a.y); }},
    {"simt.copysign",
     2,
     "magnitude with the sign of sign.",
     [](A a) { return std::copysign(a.x, a.y); },
     Form::Real,
     {"magnitude", "sign"}},
    {"simt.nextafter",
     2,
     "The neighbour of value in the direction of direction.",
     next_after,
     Form::Real,
     {"value", "direction"}},
    {"simt.ldexp", 2, "value times 2 to the integer power exponent.", scaled, Form::Scaled, {"value", "exponent"}},
    {"simt.scalbn", 2, "The same as ldexp.", scaled, Form::Scaled, {"value", "exponent"}},
    {"simt.equ", 2, "lhs == rhs, or either is NaN.", [](A a) -> double { return !std::islessgreater(a.x, a.y); },
     Form::Truth},
    {"simt.geu", 2, "lhs >= rhs, or either is NaN.", [](A a) -> double { return !(a.x < a.y); }, Form::Truth},
    {"simt.gtu", 2, "lhs > rhs, or either is NaN.", [](A a) -> double { return !(a.x <= a.y); }, Form::Truth},
    {"simt.leu", 2, "lhs <= rhs, or either is NaN.", [](A a) -> double { return !(a.x > a.y); }, Form::Truth},
    {"simt.ltu", 2, "lhs < rhs, or either is NaN.", [](A a) -> double { return !(a.x >= a.y); }, Form::Truth},
    {"simt.fma", 3, "lhs * rhs + addend, rounded once.", fused},
    {"simt.fma_relu", 3, "The same as fma, but 0 if negative.", [](A a) { return rectified(fused(a)); }},
    {"simt.norm3d", 3, "The length of (x, y, z).", norm, Form::Real, kAxes},
    {"simt.rnorm3d", 3, "1 / norm3d(x, y, z).", reciprocal_norm, Form::Real, kAxes},
    {"simt.norm4d", 4, "The length of (x, y, z, w).", norm, Form::Real, kAxes},
    {"simt.rnorm4d", 4, "1 / norm4d(x, y, z, w).", reciprocal_norm, Form::Real, kAxes},
    {"simt.erfcx", 1, "exp(value * value) * erfc(value), without overflow.", [](A a) { return scaled_erfc(a.x); },
     Form::Special},
    {"simt.erfinv", 1, "The inverse of erf.", [](A a) { return inverse_erf(a.x); }, Form::Special},
    {"simt.erfcinv", 1, "The inverse of erfc.", [](A a) { return inverse_erfc(a.x); }, Form::Special},
    {"simt.normcdfinv", 1, "The quantile of the standard normal distribution.",
     [](A a) { return 0 - std::numbers::sqrt2 * inverse_erfc(2 * a.x); }, Form::Special},
    {"simt.j0", 1, "The Bessel function of the first kind and order 0.", [](A a) { return bessel_j(0, a.x); },
     Form::Special},
    {"simt.j1", 1, "The Bessel function of the first kind and order 1.", [](A a) { return bessel_j(1, a.x); },
     Form::Special},
    {"simt.jn",
     2,
     "The Bessel function of the first kind; NaN for a negative order.",
     [](A a) { return bessel_j(static_cast<int>(a.x), a.y); },
     Form::Ordered,
     {"order", "value"}},
    {"simt.y0", 1, "The Bessel function of the second kind and order 0.", [](A a) { return bessel_y(0, a.x); },
     Form::Special},
    {"simt.y1", 1, "The Bessel function of the second kind and order 1.", [](A a) { return bessel_y(1, a.x); },
     Form::Special},
    {"simt.yn",
     2,
     "The Bessel function of the second kind; NaN for a negative order.",
     [](A a) { return bessel_y(static_cast<int>(a.x), a.y); },
     Form::Ordered,
     {"order", "value"}},
    {"simt.cyl_bessel_i0", 1, "The modified Bessel function of the first kind and order 0.",
     [](A a) { return bessel_i(0, a.x); }, Form::Special},
    {"simt.cyl_bessel_i1", 1, "The modified Bessel function of the first kind and order 1.",
     [](A a) { return bessel_i(1, a.x); }, Form::Special},
});

void verify_function(Call& call) {
  const RealFunction& function = kFunctions[call.op.def->variant];
  if (function.form == Form::Ordered) {
    if (call[1].is_value()) call.require_dtype(1, DType::FP32);
    call.cast(0, DType::Int32);
    call.cast(1, DType::FP32);
    call.returns(Type::scalar(DType::FP32));
    return;
  }
  DType dtype = unify(call, function.form == Form::Scaled ? 1 : function.arity,
                      function.form == Form::Special ? DType::FP32 : kFloats);
  if (function.form == Form::Truth) dtype = DType::Bool;
  if (function.form == Form::Integer) dtype = DType::Int32;
  call.returns(Type::scalar(dtype));
}

struct Meaning {
  explicit Meaning(const Instruction& instruction)
      : function(kFunctions[instruction.site->op->def->variant]), to(result_dtype(instruction)) {
    for (int i = 0; i < arity; ++i) from[i] = operand_dtype(instruction, i);
  }
  Slot operator()(const Operands& in) const {
    auto real = [&](int i) { return i < arity ? real_of(in[i], from[i]) : 0; };
    const double value = function.compute({real(0), real(1), real(2), real(3), from[0]});
    return function.form >= Form::Truth ? static_cast<Slot>(static_cast<int64_t>(value)) : bits_of_real(value, to);
  }

  const RealFunction& function;
  const int arity = function.arity;
  std::array<DType, 4> from{};
  const DType to;
};

const Instruction* compute(Frame& frame, const Instruction* instruction) {
  auto real = [&](int i) { return real_of(operand(frame, *instruction, i), operand_dtype(*instruction, i)); };
  if (kFunctions[instruction->site->op->def->variant].form == Form::Ordered && is_costly_bessel(real(0), real(1))) {
    halt_at(frame, instruction, Code::Unsupported,
            cat("a Bessel function of an order above ", kMaxBesselOrder, " is not supported for so large a value"));
  }
  ++Thread::of(frame).team->work.slow_functions;
  return apply<Meaning>(frame, instruction);
}

// With the function known to the compiler, and FP32 throughout.
template <size_t number>
void compute_floats(ThreadBlock& team, const Instruction& instruction) {
  map_crowd(team, instruction, kFunctions[number].arity, [](const Operands& in) {
    constexpr auto kCompute = kFunctions[number].compute;
    const Reals reals{float_of(in[0]), float_of(in[1]), float_of(in[2]), float_of(in[3]), DType::FP32};
    return bits_of_real(kCompute(reals), DType::FP32);
  });
}

constexpr auto kOnFloats = []<size_t... numbers>(std::index_sequence<numbers...>) {
  return std::array{compute_floats<numbers>...};
}(std::make_index_sequence<kFunctions.size()>());

bool compute_in_crowd(ThreadBlock& team, const Instruction& instruction) {
  const Meaning meaning(instruction);
  if (meaning.function.form == Form::Ordered) return false;
  const int64_t counted = team.work.slow_functions;
  if (meaning.function.form == Form::Real && meaning.to == DType::FP32) {
    kOnFloats[instruction.site->op->def->variant](team, instruction);
  } else {
    map_crowd(team, instruction, meaning.arity, meaning);
  }
  team.work.slow_functions = counted + team.crowd().count;
  return true;
}

const Family family(Scope::SimtFunction, [](Registry& registry) {
  for (int i = 0; i < std::ssize(kFunctions); ++i) {
    const RealFunction& function = kFunctions[i];
    std::vector<Param> params = operands_named(function.arity, function.names);
    if (function.form == Form::Scaled) params[1].accepts = Kind::Integer;
    if (function.form == Form::Ordered) params[0].accepts = Kind::Integer;
    registry.add({.name = function.name,
                  .doc = function.doc,
                  .params = params,
                  .variant = i,
                  .verify = verify_function,
                  .decode = always<compute>,
                  .decode_crowd = always<compute_in_crowd>});
  }
});

}  // namespace
}  // namespace tilepipe::simt
