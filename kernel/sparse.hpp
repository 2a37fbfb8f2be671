// The shapes in which rows reach the kernel and leave it.
#pragma once

#include <cmath>
#include <limits>

#include "memory.hpp"

namespace naively {

// Rounds a number that is not negative to a multiple of 2^-32, so that sums of them are exact.
inline double fixed(double x) {
  constexpr double kAlreadyRound = 1 << 20;  // from here on, a double has no finer bits
  const double lift = x < kAlreadyRound ? kAlreadyRound : 0;
  return (x + lift) - lift;
}

inline bool is_count(double x) { return (x >= 0) & (x <= std::numeric_limits<double>::max()); }

// Whether all are from 0 to limit - 1, where the limit fits an int32. The loop vectorises.
inline bool all_below(Span<int32_t> numbers, size_t limit) {
  uint32_t outside = 0;
  for (const int32_t number : numbers) {
    outside |= static_cast<uint32_t>(number) >= static_cast<uint32_t>(limit);
  }
  return !outside;
}

// The class and the weight of each row. Without weights, every row weighs 1.
struct Labels {
  Span<int32_t> classes;
  const double* weights;

  double weight(size_t row) const { return weights ? weights[row] : 1; }

  void check(size_t rows, size_t class_count) const {
    require(classes.size == rows, "there must be one label for each row");
    require(all_below(classes, class_count), "a label is not the number of a class");
    for (size_t row = 0; weights && row < rows; ++row) {
      require(is_count(weights[row]), "a weight is negative or not finite");
      require(fixed(weights[row]) == weights[row], "a weight is not a multiple of 2**-32");
    }
  }
};

struct Dense {
  const double* values;
  size_t rows, width;

  const double* row(size_t i) const { return values + i * width; }
};

// Compressed sparse rows. A row is checked when it is read, so that reading a few rows of a large
// table stays cheap.
struct Sparse {
  // Doubles or whole numbers, whichever is not null, since a copy would cost more than the work.
  struct Values {
    const double* doubles;
    const int64_t* wholes;

    double operator[](size_t i) const {
      return doubles ? doubles[i] : static_cast<double>(wholes[i]);
    }
    Values from(size_t i) const {
      return doubles ? Values{doubles + i, nullptr} : Values{nullptr, wholes + i};
    }
  };
  struct Row {
    const int32_t* indices;
    Values values;
    size_t size;
  };

  Span<int64_t> offsets;
  Span<int32_t> indices;
  Values values;
  size_t width;

  size_t rows() const { return offsets.size - 1; }

  size_t row_size(size_t i) const {
    const int64_t start = offsets[i], end = offsets[i + 1];
    require(0 <= start && start <= end && static_cast<size_t>(end) <= indices.size,
            "the offsets of a sparse matrix are out of order or out of range");
    return end - start;
  }

  Row row(size_t i) const {
    const size_t size = row_size(i);
    const Row found{indices.data + offsets[i], values.from(offsets[i]), size};
    require(all_below({found.indices, size}, width), "an index of a sparse matrix is out of range");
    return found;
  }
};

struct SparseBuffers {
  Buffer<int64_t> offsets{0};
  Buffer<int32_t> indices;
  Buffer<double> values;

  void end_row() { offsets.push_back(indices.size()); }
};

}  // namespace naively
