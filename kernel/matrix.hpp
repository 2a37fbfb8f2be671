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

}  // namespace naively
