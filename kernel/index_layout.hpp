// The layout of an index of terms, which docs/reference/model-format.md describes. None of this may
// change, since saved files depend on it.
#pragma once

#include <string_view>

#include "counts.hpp"
#include "strings.hpp"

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

inline size_t bucket_of(uint64_t hash, uint64_t buckets) { return multiply_high(hash, buckets); }
inline uint8_t tag_of(uint64_t hash) { return static_cast<uint8_t>(hash); }

}  // namespace naively::layout
