// A table of keys by classes, in memory proportional to its non-zero cells.
#pragma once

#include <algorithm>
#include <optional>

#include "growing.hpp"
#include "sparse.hpp"

namespace naively {

// Each key is in a group, and each group's totals are kept up to date. A key is live while any of
// its counts is not zero. A key that is negative or past the end reads as an empty row.
class Counts {
 public:
  // Up to here, a full row is no larger than the bookkeeping of a sparse one.
  static constexpr size_t kFewClasses = 8;

  // Of one group and class.
  struct Total {
    double sum = 0;
    uint64_t nonzeros = 0;
  };

  explicit Counts(size_t classes);

  size_t size() const { return states_.size(); }
  size_t classes() const { return column_of_class_.size(); }
  size_t nonzeros() const;
  bool is_live(int32_t key) const { return has(key) && states_[key].live; }
  // The live keys of each group, and the sums of each group by class.
  const Buffer<int64_t>& sizes() const { return sizes_; }
  Buffer<double> totals() const;
  const std::vector<Total>& group_totals() const { return totals_; }

  SparseBuffers rows(Span<int32_t> keys) const;
  Buffer<double> dense(Span<int32_t> keys) const;
  Buffer<double> key_totals(Span<int32_t> keys) const;
  Buffer<uint8_t> groups(Span<int32_t> keys) const;

  // Adds each row's weight to its key, unless that is -1.
  void count(Span<int32_t> keys, Labels labels);
  // In these three, row i of `amounts` belongs to keys[i].
  void add(Span<int32_t> keys, const Sparse& amounts);
  void subtract(Span<int32_t> keys, const Sparse& amounts);
  // The first row and class that subtracting would take below zero.
  std::optional<std::pair<size_t, int32_t>> shortfall(Span<int32_t> keys,
                                                      const Sparse& amounts) const;
  // Class i becomes positions[i]. An empty class may go to -1, which drops it.
  void move_classes(Span<int32_t> positions, size_t classes);

  // The rest trust their arguments: keys exist, labels are classes and amounts are above zero.
  void grow(size_t keys, uint8_t group = 0);
  void add_keys(Span<uint8_t> groups);
  // An empty table takes over the sizes and totals of keys that are held elsewhere. It can then
  // adopt such a key's row, which they already include, in order to change it.
  void inherit(Buffer<int64_t> sizes, std::vector<Total> totals);
  void adopt(int32_t key, Sparse::Row row);
  void add_to_each(Span<int32_t> keys, int32_t label, double amount);
  void add_to(int32_t key, int32_t label, double amount) {
    raise(key, label, amount);
    total(states_[key].group, label).sum += amount;
  }

 private:
#pragma pack(push, 4)
  struct Cell {
    double count;
    int32_t column;
  };
#pragma pack(pop)
  struct State {
    uint8_t group : 7, live : 1;
  };

  bool has(int32_t key) const { return static_cast<size_t>(key) < size(); }
  Total& total(size_t group, int32_t label) { return totals_[group * classes() + label]; }
  SparseBuffers dense_rows(Span<int32_t> keys) const;
  double get(int32_t key, int32_t label) const;
  void lower(int32_t key, int32_t label, double amount);
  void check(Span<int32_t> keys, const Sparse& amounts) const;
  template <class Visit>
  void each_nonzero(int32_t key, Visit visit) const;

  // Adds to a cell, and leaves the total's sum to the caller.
  void raise(int32_t key, int32_t label, double amount) {
    if (!raise_cell(key, label, amount)) return;
    State& state = states_[key];
    ++total(state.group, label).nonzeros;
    sizes_[state.group] += !state.live;
    state.live = 1;
  }
  // These two say whether the cell was zero.
  bool raise_cell(int32_t key, int32_t label, double amount) {
    if (!is_dense_) return raise_sparse(key, column_of_class_[label], amount);
    double& count = dense_[key * classes() + label];
    const bool was_zero = count == 0;
    count += amount;
    return was_zero;
  }
  bool raise_sparse(int32_t key, int32_t column, double amount);

  bool is_dense_;
  Growing<double> dense_;
  // Rows sorted by column. A class keeps its column when the classes are renumbered.
  std::vector<std::vector<Cell>> sparse_;
  std::vector<int32_t> column_of_class_, class_of_column_;
  Growing<State> states_;
  std::vector<Total> totals_;
  Buffer<int64_t> sizes_{0};
};

}  // namespace naively
