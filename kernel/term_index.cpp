#include "term_index.hpp"

namespace naively {
namespace {

using layout::Bucket;
using layout::kLong;

constexpr uint64_t kEachByte = 0x0101010101010101;
// Counts keeps a group in seven bits.
constexpr size_t kMostGroups = 128;

// The top bit of each of eight bytes that equals `byte`.
uint64_t equal_bytes(const uint8_t* bytes, uint8_t byte) {
  constexpr uint64_t kLowBits = 0x7F * kEachByte;
  const uint64_t differences = load64(bytes) ^ byte * kEachByte;
  return ~(((differences & kLowBits) + kLowBits) | differences | kLowBits);
}

size_t sum_of_bytes(const uint8_t* bytes, size_t count) {
  constexpr uint64_t kEven = 0x00FF00FF00FF00FF;
  size_t sum = 0;
  for (; count > 8; --count) sum += bytes[count - 1];
  const uint64_t eight = load64(bytes) & load64(first_bytes(count));
  return sum + (((eight & kEven) + (eight >> 8 & kEven)) * 0x0001000100010001 >> 48);
}

}  // namespace

TermIndex::TermIndex(std::shared_ptr<const Pages> pages, size_t classes)
    : pages_(std::move(pages)),
      classes_(classes),
      header_(read<layout::Header>(0)),
      sections_(header_, classes),
      pattern_width_(layout::pattern_width(header_.patterns)) {
  const auto& [terms, buckets, patterns, groups, seed, pattern_bytes, record_bytes] = header_;
  const size_t size = pages_->size();
  pages_->check(std::max({terms, buckets, pattern_bytes, record_bytes}) < size && buckets > 0 &&
                patterns <= terms && terms < INT32_MAX && classes < INT32_MAX && groups > 0 &&
                groups <= kMostGroups && sections_.end <= size);
  pages_->check(read<Bucket>(directory_at(0)).first == 0 &&
                read<Bucket>(directory_at(buckets)).first == terms);
}

void TermIndex::lend_totals(Counts& counts) const {
  Buffer<int64_t> sizes;
  std::vector<Counts::Total> totals;
  size_t terms = 0;
  for (size_t group = 0; group < header_.groups; ++group) {
    const auto live = read<uint64_t>(sections_.sizes + group * sizeof(int64_t));
    pages_->check(live <= size());
    sizes.push_back(live);
    terms += live;
  }
  pages_->check(terms == size());
  for (size_t i = 0; i < header_.groups * classes_; ++i) {
    totals.push_back(read<Counts::Total>(sections_.totals + i * sizeof(Counts::Total)));
    pages_->check(is_count(totals.back().sum));
  }
  counts.inherit(std::move(sizes), std::move(totals));
}

inline TermIndex::Record TermIndex::record(const uint8_t* entry) const {
  Bucket ends[2];
  std::memcpy(ends, entry, sizeof ends);
  const auto [start, end] = ends;
  const uint32_t terms = end.first - start.first, size = end.offset - start.offset;
  pages_->check((start.first <= end.first) & (end.first <= header_.terms) &
                (start.offset <= end.offset) & (end.offset <= header_.record_bytes) &
                (terms <= layout::kMostInBucket) & (terms * (2 + pattern_width_) <= size));
  const uint8_t* bytes = pages_->at(sections_.records + start.offset, size + layout::kPadding);
  return {bytes, size, start.first, terms};
}

inline int32_t TermIndex::pattern_in(const Record& record, size_t i) const {
  const uint8_t* at = record.bytes + 2 * record.terms + i * pattern_width_;
  const uint64_t pattern = load64(at) & load64(first_bytes(pattern_width_));
  pages_->check(pattern < header_.patterns);
  return static_cast<int32_t>(pattern);
}

// The text of term i, given where it starts. That is moved to the start of the next.
inline std::string_view TermIndex::next_text(const Record& record, size_t i, size_t& start) const {
  size_t size = record.bytes[record.terms + i];
  if (size == kLong) {
    size = static_cast<uint32_t>(load64(record.bytes + start));
    start += sizeof(uint32_t);
  }
  pages_->check(start + size <= record.size);
  return {reinterpret_cast<const char*>(record.bytes) + std::exchange(start, start + size), size};
}

TermIndex::Term TermIndex::term_in(const Record& record, size_t i) const {
  size_t start = record.terms * (2 + pattern_width_);
  for (size_t passed = 0; passed < i; ++passed) next_text(record, passed, start);
  return {next_text(record, i, start), pattern_in(record, i)};
}

inline Found TermIndex::search(const Record& record, uint8_t tag, std::string_view term) const {
  const uint8_t* const lengths = record.bytes + record.terms;
  const auto length = static_cast<uint8_t>(std::min(term.size(), kLong));
  size_t first = 0;
  do {
    uint64_t likely = equal_bytes(record.bytes + first, tag) &
                      equal_bytes(lengths + first, length) &
                      load64(first_bytes(std::min<size_t>(record.terms - first, 8)));
    for (; likely; likely &= likely - 1) {
      const size_t i = first + lowest_bit(likely) / 8;
      if (length == kLong) {
        if (term_in(record, i).text != term) continue;
      } else {
        // Long terms come last, so the lengths before a short one are true.
        const size_t start = record.terms * (2 + pattern_width_) + sum_of_bytes(lengths, i);
        pages_->check(start + length <= record.size);
        if (!same_text({reinterpret_cast<const char*>(record.bytes) + start, term.size()}, term))
          continue;
      }
      return {static_cast<int32_t>(record.first + i), pattern_in(record, i)};
    }
  } while ((first += 8) < record.terms);
  return {-1, -1};
}

// A look-up waits for memory twice. Each wait starts some terms ahead, while others are searched.
void TermIndex::find(Span<std::string_view> terms, Found* found) const {
  constexpr size_t kAhead = 15, kRing = 32;
  uint8_t tags[kRing];
  const uint8_t* entries[kRing];
  Record records[kRing];
  for (size_t step = 0; step < terms.size + 2 * kAhead; ++step) {
    if (const size_t i = step; i < terms.size) {
      const uint64_t hash = hash_of(terms[i], header_.seed);
      const size_t offset = directory_at(layout::bucket_of(hash, buckets()));
      tags[i % kRing] = layout::tag_of(hash);
      const uint8_t* const entry = entries[i % kRing] = pages_->at(offset, 2 * sizeof(Bucket));
      prefetch(entry);
      prefetch(entry + sizeof(Bucket));
    }
    if (const size_t i = step - kAhead; i < terms.size) {
      // A copy would be read back in wider pieces than were written, which stalls the processor.
      const Record& each = records[i % kRing] = record(entries[i % kRing]);
      prefetch(each.bytes);
      prefetch(each.bytes + each.size / 2);
      prefetch(each.bytes + each.size);
    }
    if (const size_t i = step - 2 * kAhead; i < terms.size) {
      found[i] = search(records[i % kRing], tags[i % kRing], terms[i]);
    }
  }
}

TermIndex::Term TermIndex::term(size_t id, size_t& bucket) const {
  const auto first_of = [this](size_t number) { return read<Bucket>(directory_at(number)).first; };
  // Buckets are about equally full, so a step in proportion to the distance lands near the term.
  for (size_t low = 0, high = buckets();;) {
    const size_t first = first_of(bucket), end = first_of(bucket + 1);
    if (id < first) {
      high = bucket;
      bucket -= std::min(1 + (first - id - 1) * buckets() / size(), bucket - low);
    } else if (id >= end) {
      low = bucket + 1;
      bucket = std::min(low + (id - end) * buckets() / size(), high - 1);
    } else {
      return term_in(record(pages_->at(directory_at(bucket), 2 * sizeof(Bucket))), id - first);
    }
    pages_->check(low < high);
  }
}

void TermIndex::terms_of(size_t bucket, Buffer<Term>& terms) const {
  const Record all = record(pages_->at(directory_at(bucket), 2 * sizeof(Bucket)));
  Term* const out = extend(terms, all.terms);
  size_t start = all.terms * (2 + pattern_width_);
  for (size_t i = 0; i < all.terms; ++i) out[i] = {next_text(all, i, start), pattern_in(all, i)};
}

Span<uint8_t> TermIndex::pattern(size_t number) const {
  const size_t at = sections_.pattern_starts + number * sizeof(uint64_t);
  const auto start = read<uint64_t>(at), end = read<uint64_t>(at + sizeof(uint64_t));
  pages_->check(start < end && end <= header_.pattern_bytes);
  return {pages_->at(sections_.patterns + start, end - start), end - start};
}

uint8_t TermIndex::group(size_t number) const {
  const uint8_t group = pattern(number)[0];
  pages_->check(group < header_.groups);
  return group;
}

void TermIndex::counts(size_t number, SparseBuffers& rows) const {
  const Span<uint8_t> bytes = pattern(number);
  const uint8_t* at = bytes.begin() + 1;
  const auto varint = [&] {
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
      pages_->check(at < bytes.end() && shift < 35);
      value |= uint64_t{*at & 0x7Fu} << shift;
      if (*at++ < 0x80) return value;
    }
  };
  uint64_t label = 0;
  do {
    label += varint();
    auto count = static_cast<double>(varint());
    if (count == 0) {
      pages_->check(static_cast<size_t>(bytes.end() - at) >= sizeof count);
      std::memcpy(&count, at, sizeof count);
      at += sizeof count;
    }
    pages_->check(label < classes_ && count > 0 && is_count(count) && fixed(count) == count);
    rows.indices.push_back(static_cast<int32_t>(label++));
    rows.values.push_back(count);
  } while (at < bytes.end());
}

}  // namespace naively
