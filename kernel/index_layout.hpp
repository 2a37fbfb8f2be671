// The layout of an index of terms, which docs/model-format.md describes. None of this may change,
// since saved files depend on it.
#pragma once

#include <string_view>

#include "counts.hpp"
#include "vocabulary.hpp"

namespace naively::layout {

struct Header {
  uint64_t terms, buckets, patterns, groups, seed, pattern_bytes, record_bytes;
};

// Where a bucket starts: its first term's id, and the offset of its record.
struct Bucket {
  uint32_t first, offset;
};

constexpr size_t kMostInBucket = 32;
// The length byte of a term whose true length stands before its text, in four bytes.
constexpr size_t kLong = 255;
// This many bytes can be read past the end of any record.
constexpr size_t kPadding = 16;

// The offset of each section, in file order.
struct Sections {
  size_t sizes, totals, pattern_starts, directory, patterns, records, end;

  Sections(const Header& header, size_t classes)
      : sizes(sizeof(Header)),
        totals(sizes + header.groups * sizeof(int64_t)),
        pattern_starts(totals + header.groups * classes * sizeof(Counts::Total)),
        directory(pattern_starts + (header.patterns + 1) * sizeof(uint64_t)),
        patterns(directory + (header.buckets + 1) * sizeof(Bucket)),
        records(patterns + header.pattern_bytes),
        end(records + header.record_bytes + kPadding) {}
};

// The bytes that a pattern's number takes.
inline size_t pattern_width(uint64_t patterns) {
  return size_t{1} + (patterns > 1 << 8) + (patterns > 1 << 16) + (patterns > 1 << 24);
}

// The term must be padded as in Strings. Up to 32 bytes, no branch depends on its length.
inline uint64_t hash_of(std::string_view term, uint64_t seed) {
  const uint64_t key = (seed + 1) * 0x9E3779B97F4A7C15;
  const auto fold = [key](uint64_t a, uint64_t b) {
    a ^= key;
    b ^= key >> 32 | key << 32;
    return a * b ^ multiply_high(a, b);
  };
  const size_t head = std::min<size_t>(term.size(), 16);
  const uint64_t low = load64(first_bytes(head)), high = load64(first_bytes(head) + 8);
  const char *at = term.data(), *last = at + term.size() - head;
  uint64_t hash = fold(load64(at) & low, load64(at + 8) & high) + term.size();
  for (at += 16; at < last; at += 16) hash = fold(load64(at), load64(at + 8) ^ hash);
  return fold(load64(last) & low, (load64(last + 8) & high) ^ hash);
}

inline size_t bucket_of(uint64_t hash, uint64_t buckets) { return multiply_high(hash, buckets); }
inline uint8_t tag_of(uint64_t hash) { return static_cast<uint8_t>(hash); }

}  // namespace naively::layout
