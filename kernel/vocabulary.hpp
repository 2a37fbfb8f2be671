// Terms, numbered in the order they arrived.
#pragma once

#include "strings.hpp"

namespace naively {

// A hash table of ids, behind a small cache that holds the text of short terms. The first term to
// want a place in the cache keeps it, and common terms arrive first. So most look-ups are one load
// and no branch. Every term given to it must be padded as in Strings.
class Vocabulary {
 public:
  static constexpr int32_t kUnknown = -1;

  Vocabulary() { reserve(1); }

  size_t size() const { return terms_.size(); }
  const Strings& terms() const { return terms_; }
  std::string_view at(size_t id) const {
    require(id < size(), "no term has this id");
    return terms_[id];
  }

  // Writes the ids of term(0) to term(count - 1), or kUnknown.
  template <class Term>
  void find(size_t count, Term term, int32_t* ids) const {
    Misses misses;
    for (size_t first = 0; first < count; first += kBlock) {
      const auto in_block = [&](size_t i) { return term(first + i); };
      find_cached(std::min(kBlock, count - first), in_block, ids + first, misses);
      if (misses.count > 0) find_rest(misses, ids + first);
    }
  }

  // Writes the ids of the terms, and adds those that are new.
  void intern(const Strings& terms, int32_t* ids);

  // Makes room for this many terms in all.
  void reserve(size_t terms);

 private:
  // Each wait for memory is started for a block of terms before any is used, so that they overlap.
  static constexpr size_t kBlock = 256;
  static constexpr size_t kMostCached = 11, kSlots = 8;

  // A term's first 11 bytes, and its length.
  struct Cached {
    uint64_t low;
    uint32_t high;
    int32_t id;
  };
  // One cache line. Slots fill in order, and a full bucket overflows into the next.
  struct Bucket {
    uint32_t hashes[kSlots];  // 0 in an empty slot
    int32_t ids[kSlots];
  };
  // The terms of a block that the cache lacks.
  struct Misses {
    size_t count;
    uint8_t places[kBlock];
    struct {
      const char* data;
      size_t size;
    } terms[kBlock];
    uint32_t hashes[kBlock];

    std::string_view operator[](size_t i) const { return {terms[i].data, terms[i].size}; }
  };

  static Cached key_of(std::string_view term) {
    const size_t size = std::min(term.size(), kMostCached + 1);
    const uint64_t high = load64(term.data() + 8) & load64(first_bytes(size) + 8) & 0xFFFFFF;
    return {load64(term.data()) & load64(first_bytes(size)),
            static_cast<uint32_t>(high | size << 24), kUnknown};
  }
  size_t cache_place(Cached key) const {
    return (key.low + (uint64_t{key.high} << 29)) * 0x9E3779B97F4A7C15 >> cache_shift_;
  }

  template <class Term>
  void find_cached(size_t count, Term term, int32_t* ids, Misses& misses) const {
    Cached keys[kBlock];
    const Cached* const cache = cache_.data();
    for (size_t i = 0; i < count; ++i) {
      Cached key = key_of(term(i));
      key.id = static_cast<int32_t>(cache_place(key));
      prefetch(cache + key.id);
      keys[i] = key;
    }
    size_t missed = 0;
    for (size_t i = 0; i < count; ++i) {
      const Cached held = cache[keys[i].id];
      ids[i] = held.id;
      misses.places[missed] = static_cast<uint8_t>(i);
      missed += ((held.low ^ keys[i].low) | (held.high ^ keys[i].high)) != 0;
    }
    misses.count = missed;
    for (size_t j = 0; j < missed; ++j) {
      const std::string_view text = term(misses.places[j]);
      misses.terms[j] = {text.data(), text.size()};
    }
  }
  void find_rest(Misses& misses, int32_t* ids) const;

  size_t home(uint32_t hash) const { return uint64_t{hash} >> shift_; }
  size_t after(size_t bucket) const { return (bucket + 1) & (buckets_.size() - 1); }
  template <class IsIt>
  int32_t probe(uint32_t hash, IsIt is_it) const;
  int32_t insert(std::string_view term, uint32_t hash);
  bool put(size_t bucket, uint32_t hash, int32_t id);
  void offer_to_cache(int32_t id);
  void spread_over(size_t buckets);

  // Random, so that no text can be written to collide. Ids do not depend on it.
  static const uint64_t kSeed;
  Strings terms_;
  Buffer<Cached> cache_;
  Growing<Bucket> buckets_;
  unsigned cache_shift_ = 0, shift_ = 0;  // a hash's top bits are its place
};

}  // namespace naively
