#include "numerics/special_functions.h"

#include <cmath>
#include <numbers>

namespace tilepipe {
namespace {

constexpr double kSlopeOfErf = 2 * std::numbers::inv_sqrtpi;
constexpr int kNewtonSteps = 12;

// |J(n, x)| is below (e * |x| / 2n) ^ n, and then below the smallest FP32 number. Y overflows likewise.
bool is_beyond_range(double order, double x) { return order > 400 && order > 2 * std::abs(x); }

}  // namespace

double scaled_erfc(double x) {
  if (!(x > 25)) return std::exp(x * x) * std::erfc(x);
  // The start of the asymptotic series.
  const double t = 1 / (2 * x * x);
  return std::numbers::inv_sqrtpi / x * (1 - t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t))));
}

double inverse_erf(double y) {
  if (!(std::abs(y) < 0.5)) return std::copysign(inverse_erfc(1 - std::abs(y)), y);
  double x = y / kSlopeOfErf;
  for (int step = 0; step < kNewtonSteps && y != 0; ++step) x -= (std::erf(x) - y) / (kSlopeOfErf * std::exp(-x * x));
  return x;
}

double inverse_erfc(double y) {
  if (std::isnan(y) || y < 0 || y > 2) return NAN;
  if (y > 0.5) return y < 1.5 ? inverse_erf(1 - y) : -inverse_erfc(2 - y);
  if (y == 0) return INFINITY;
  // The logarithm of erfc is concave, and this start lies beyond the root, so Newton's steps never overshoot.
  double x = std::sqrt(-std::log(y));
  for (int step = 0; step < kNewtonSteps; ++step) x += std::log(std::erfc(x) / y) * scaled_erfc(x) / kSlopeOfErf;
  return x;
}

bool is_costly_bessel(double order, double x) {
  return order > kMaxBesselOrder && std::isfinite(x) && !is_beyond_range(order, x);
}

double bessel_j(int order, double x) {
  if (order < 0) return NAN;
  if (is_beyond_range(order, x) || std::isinf(x)) return order % 2 == 1 ? std::copysign(0, x) : 0;
  return jn(order, x);
}

double bessel_y(int order, double x) {
  if (order < 0 || x < 0) return NAN;
  if (x == 0 || is_beyond_range(order, x)) return -INFINITY;
  return std::isinf(x) ? 0 : yn(order, x);
}

double bessel_i(int order, double x) {
  // Both overflow FP32 before 100. Below that the power series is short, and has no terms that cancel.
  if (!(std::abs(x) < 100)) return (order == 0 ? std::abs(x) : x) * INFINITY;
  double term = order == 0 ? 1 : x / 2;
  double sum = term;
  for (int k = 1; std::abs(term) > 1e-17 * std::abs(sum); ++k) {
    term *= x * x / (4.0 * k * (k + order));
    sum += term;
  }
  return sum;
}

}  // namespace tilepipe
