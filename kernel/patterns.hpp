// The distinct rows of a table of terms, as the bytes that an index holds.
#pragma once

#include <mutex>

#include "parallel.hpp"
#include "sparse.hpp"
#include "vocabulary.hpp"

namespace naively {

inline void append_varint(uint64_t value, Buffer<char>& bytes) {
  for (; value >= 0x80; value >>= 7) bytes.push_back(static_cast<char>(value | 0x80));
  bytes.push_back(static_cast<char>(value));
}

// A group, and then for each count the classes skipped and the count. One that is large or not
// whole is a 0 and a double.
inline void append_pattern(uint8_t group, const SparseBuffers& rows, size_t row,
                           Buffer<char>& bytes) {
  bytes.push_back(static_cast<char>(group));
  int32_t next = 0;
  for (int64_t i = rows.offsets[row]; i < rows.offsets[row + 1]; next = rows.indices[i++] + 1) {
    append_varint(rows.indices[i] - next, bytes);
    const double count = rows.values[i];
    const bool is_small = count < 0x1p32 && static_cast<uint32_t>(count) == count;
    append_varint(is_small ? static_cast<uint32_t>(count) : 0, bytes);
    if (!is_small) std::memcpy(extend(bytes, sizeof count), &count, sizeof count);
  }
}

// The distinct patterns, and the number among them of each of a table's own, or -1 if it is empty.
struct Patterns {
  static constexpr size_t kKeysAtOnce = 4096, kSingles = 1024;

  Vocabulary distinct;
  Buffer<int32_t> numbers;

  template <class Table>
  Patterns(const Table& table, size_t threads) : numbers(table.pattern_keys()) {
    std::mutex mutex;
    parallel((numbers.size() + kKeysAtOnce - 1) / kKeysAtOnce, threads, [&](size_t task, size_t) {
      int32_t* const first = &numbers[task * kKeysAtOnce];
      const Span<int32_t> keys{first, std::min(kKeysAtOnce, numbers.size() - task * kKeysAtOnce)};
      const SparseBuffers rows = table.rows(keys);
      const Buffer<uint8_t> groups = table.groups(keys);
      // Most rows are a single count of 1, and so like one that came a little earlier.
      Buffer<int32_t> of_singles(kSingles, -1);
      Strings block;
      Buffer<char> bytes;
      for (size_t i = 0; i < keys.size; ++i) {
        const int64_t start = rows.offsets[i], size = rows.offsets[i + 1] - start;
        const bool is_single = size == 1 && rows.values[start] == 1 && groups[i] < 16 &&
                               static_cast<size_t>(rows.indices[start]) < kSingles / 16;
        int32_t unshared = -1;
        int32_t& place = is_single ? of_singles[rows.indices[start] * 16 + groups[i]] : unshared;
        if (size > 0 && place < 0) {
          bytes.clear();
          append_pattern(groups[i], rows, i, bytes);
          place = static_cast<int32_t>(block.size());
          block.push_back({bytes.data(), bytes.size()});
        }
        first[i] = place;
      }
      Buffer<int32_t> ids(block.size());
      {
        const std::lock_guard lock(mutex);
        distinct.intern(block, ids.data());
      }
      for (size_t i = 0; i < keys.size; ++i) first[i] = first[i] < 0 ? -1 : ids[first[i]];
    });
  }
};

}  // namespace naively
