// The special functions of SIMT code that the C library lacks, or defines otherwise. Each is good to the precision of
// FP32, over the range of FP32.
#pragma once

namespace tilepipe {

// exp(x * x) * erfc(x).
double scaled_erfc(double x);
// NaN outside the range of the function that they invert.
double inverse_erf(double y);
double inverse_erfc(double y);

// NaN for a negative order.
double bessel_j(int order, double x);
double bessel_y(int order, double x);
// Those two take a step for each order, unless the result is known to underflow or overflow.
constexpr int kMaxBesselOrder = 1 << 16;
bool is_costly_bessel(double order, double x);
// Of order 0 or 1.
double bessel_i(int order, double x);

}  // namespace tilepipe
