// Sums of w, w x and w x^2 by class, without rounding.
#pragma once

#include "sparse.hpp"

namespace naively {

// Four unsigned whole numbers for each class, of `words` 64-bit words each, the lowest first: the
// weight, the sum over positive x, the sum over negative x, and the sum of squares. They count
// w in units of 2^-32, and x in units of 2^exponent, where the exponent is at most 0.
struct Moments {
  int exponent;
  size_t words;
  Buffer<uint64_t> sums;
};

// A NaN is skipped, and an infinity refused.
Moments sum_moments(Span<double> values, Labels labels, size_t classes);

}  // namespace naively
