// Counting and summing the rows of a matrix whose columns are keys.
#pragma once

#include "counts.hpp"

namespace naively {

// Adds weight x value, rounded by `fixed`, for every entry. With `presence`, a value above zero is
// taken as 1. Nothing changes if a value is negative or not finite.
void count_matrix(Counts& counts, const Sparse& matrix, Labels labels, bool presence,
                  size_t threads);
void count_matrix(Counts& counts, Dense matrix, Labels labels, bool presence, size_t threads);

// matrix x table, where a zero in the matrix adds nothing, even against an infinity.
Buffer<double> sum_rows(const Sparse& matrix, Dense table, size_t threads);
Buffer<double> sum_rows(const Sparse& matrix, const Sparse& table, size_t threads);

// Whether some row stores a column twice.
bool has_repeats(const Sparse& matrix);

// Writes the sum of the table's rows at `keys`, which must exist.
void sum_keys(Span<int32_t> keys, Dense table, double* sums);

// Weighted intervals, each of which is shared between a cell and the one `stride` later.
struct Intervals {
  Span<double> starts, ends, weights;
  Span<int64_t> cells;
  Span<double> later_shares;
  size_t stride;
};

// For each cell and each step between two knots, the weighted length of the intervals in that step.
Buffer<double> sum_overlaps(const Intervals& intervals, Span<double> knots, size_t cells);

}  // namespace naively
