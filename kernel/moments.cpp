#include "moments.hpp"

#include <algorithm>
#include <array>

#include "processor.hpp"

namespace naively {
namespace {

constexpr int kWeightBits = 32;

template <size_t N>
using Wide = std::array<uint64_t, N>;

// A double's magnitude, as mantissa x 2^exponent.
struct Binary {
  uint64_t mantissa;
  int exponent;

  explicit Binary(double x) {
    const uint64_t bits = load64(&x), biased = bits >> 52 & 0x7FF;
    mantissa = (bits & ((uint64_t{1} << 52) - 1)) | uint64_t{biased != 0} << 52;
    exponent = mantissa ? static_cast<int>(std::max<uint64_t>(biased, 1)) - 1075 : 0;
  }
};

template <size_t N>
inline Wide<N + 1> multiply(Wide<N> a, uint64_t b) {
  Wide<N + 1> product{};
  for (size_t i = 0; i < N; ++i) {
    const uint64_t low = a[i] * b;
    product[i] += low;
    product[i + 1] = multiply_high(a[i], b) + (product[i] < low);
  }
  return product;
}

// sum += addend x 2^shift
template <size_t N>
inline void accumulate(uint64_t* sum, Wide<N> addend, unsigned shift) {
  sum += shift / 64;
  uint64_t carry = 0;
  for (const uint64_t word : multiply(addend, uint64_t{1} << shift % 64)) {
    const uint64_t partial = *sum + word;
    *sum++ = partial + carry;
    carry = (partial < word) | (partial + carry < carry);
  }
  while (carry) carry = ++*sum++ == 0;
}

}  // namespace

Moments sum_moments(Span<double> values, Labels labels, size_t classes) {
  require(classes <= size_t{std::numeric_limits<int32_t>::max()}, "too many classes");
  labels.check(values.size, classes);
  // The sums are only as wide as these values need.
  int lowest = 0, highest = 0;
  double heaviest = 1;
  for (size_t row = 0; row < values.size; ++row) {
    if (std::isnan(values[row])) continue;
    require(!std::isinf(values[row]), "a value is infinite");
    const int exponent = Binary(values[row]).exponent;
    lowest = std::min(lowest, exponent);
    highest = std::max(highest, exponent);
    heaviest = std::max(heaviest, labels.weight(row));
  }
  const int weight_shift = std::max(Binary(heaviest).exponent + kWeightBits, kWeightBits);
  // Past the largest shift come the four words of a shifted w x^2, which leave room for carries.
  const size_t words = (2 * (highest - lowest) + weight_shift) / 64 + 5;
  Moments out{lowest, words, Buffer<uint64_t>(classes * 4 * words, 0)};

  for (size_t row = 0; row < values.size; ++row) {
    if (std::isnan(values[row])) continue;
    const Binary x(values[row]);
    const unsigned shift = x.exponent - lowest;
    uint64_t* const weight = &out.sums[labels.classes[row] * 4 * words];
    uint64_t* const sum = weight + (1 + std::signbit(values[row])) * words;
    uint64_t* const squares = weight + 3 * words;
    const auto add = [&](auto weighted, unsigned scale) {
      accumulate(sum, weighted, shift + scale);
      accumulate(squares, multiply(weighted, x.mantissa), 2 * shift + scale);
    };
    if (labels.weights) {
      const Binary w(labels.weights[row]);
      // A weight is a multiple of its unit, so shifting right drops only zeros.
      const int scale = w.exponent + kWeightBits;
      const Wide<1> units{w.mantissa >> std::max(-scale, 0)};
      accumulate(weight, units, std::max(scale, 0));
      add(multiply(units, x.mantissa), std::max(scale, 0));
    } else {
      accumulate(weight, Wide<1>{1}, kWeightBits);
      add(Wide<1>{x.mantissa}, kWeightBits);
    }
  }
  return out;
}

}  // namespace naively
