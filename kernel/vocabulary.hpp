// Terms, numbered in the order they arrived.
#pragma once

#include <algorithm>
#include <string_view>

#include "memory.hpp"
#include "processor.hpp"

namespace naively {

// Strings end to end. kPadding bytes can be read from the start of any of them.
class Strings {
 public:
  static constexpr size_t kPadding = 16;

  size_t size() const { return ends_.size(); }
  std::string_view operator[](size_t i) const {
    const size_t start = i ? ends_[i - 1] : 0;
    return {bytes_.data() + start, ends_[i] - start};
  }
  void push_back(std::string_view text) {
    const size_t start = ends_.empty() ? 0 : ends_.back();
    bytes_.resize(start + text.size() + kPadding);
    std::copy(text.begin(), text.end(), bytes_.begin() + start);
    ends_.push_back(start + text.size());
  }
  void clear() { ends_.clear(); }

  // The numbers in the order of their strings' bytes.
  Buffer<int32_t> sorted(Span<int32_t> ids) const;
  // Where each string ends, and their bytes without the padding.
  const Buffer<size_t>& ends() const { return ends_; }
  Buffer<char> release_bytes() {
    bytes_.resize(ends_.empty() ? 0 : ends_.back());
    return std::move(bytes_);
  }

 private:
  Buffer<char> bytes_;
  Buffer<size_t> ends_;
};

// A hash table with linear probing. Every term given to it must be padded as in Strings.
class Vocabulary {
 public:
  static constexpr int32_t kUnknown = -1;

  size_t size() const { return terms_.size(); }
  const Strings& terms() const { return terms_; }
  std::string_view at(size_t id) const {
    require(id < size(), "no term has this id");
    return terms_[id];
  }

  // Writes the ids of term(0) to term(count - 1), or kUnknown.
  template <class Term>
  void find(size_t count, Term term, int32_t* ids) const {
    visit(count, term, [&](size_t i, Key key, uint64_t hash) {
      ids[i] = slots_[probe(key, hash, [&] { return term(i); })].id;
    });
  }

  // Writes the ids of the terms, and adds those that are new.
  void intern(const Strings& terms, int32_t* ids);

  // Makes room for this many terms in all.
  void reserve(size_t terms);

 private:
  // A short term's bytes and length, so that one cache line settles most look-ups. A long term
  // has its hash and kLong instead.
#pragma pack(push, 4)
  struct Key {
    uint64_t low, high;
  };
#pragma pack(pop)
  struct Slot {
    Key key;
    int32_t id;
  };
  static constexpr uint64_t kLong = ~uint64_t{0};
  static constexpr size_t kShort = 15;

  static uint64_t mix(uint64_t a, uint64_t b) {
    a ^= kSeeds[0];
    b ^= kSeeds[1];
    return (a * b ^ multiply_high(a, b)) * 0x9E3779B97F4A7C15;
  }
  static Key long_key(std::string_view term);
  static Key key_of(std::string_view term) {
    if (term.size() > kShort) return long_key(term);
    static constexpr int8_t kMask[32] = {-1, -1, -1, -1, -1, -1, -1, -1,
                                         -1, -1, -1, -1, -1, -1, -1, -1};
    const int8_t* mask = kMask + 16 - term.size();
    return {load64(term.data()) & load64(mask),
            (load64(term.data() + 8) & load64(mask + 8)) | uint64_t{term.size()} << 56};
  }

  // Calls use(i, key, hash) for each term, having prefetched a block of their slots
  // so that the waits for memory overlap.
  template <class Term, class Use>
  void visit(size_t count, Term term, Use use) const {
    constexpr size_t kBlock = 128;
    Key keys[kBlock];
    uint64_t hashes[kBlock];
    for (size_t first = 0; first < count; first += kBlock) {
      const size_t block = std::min(kBlock, count - first);
      const Slot* const slots = slots_.data();
      const unsigned shift = shift_;
      for (size_t i = 0; i < block; ++i) {
        const Key key = key_of(term(first + i));
        keys[i].low = key.low;
        keys[i].high = key.high;
        hashes[i] = mix(key.low, key.high);
        const Slot* slot = slots + (hashes[i] >> shift);
        prefetch(slot);
        prefetch(reinterpret_cast<const char*>(slot) + 2 * sizeof(Slot) - 1);
      }
      for (size_t i = 0; i < block; ++i) use(first + i, keys[i], hashes[i]);
    }
  }

  // The slot that holds the term, or the empty one where it belongs.
  template <class Term>
  size_t probe(Key key, uint64_t hash, Term term) const {
    for (size_t at = hash >> shift_;; at = (at + 1) & (~uint64_t{0} >> shift_)) {
      const Slot& slot = slots_[at];
      const bool same = ((slot.key.low ^ key.low) | (slot.key.high ^ key.high)) == 0;
      if (slot.id == kUnknown || (same && (key.high != kLong || terms_[slot.id] == term()))) {
        return at;
      }
    }
  }

  // A table that fits the cache can afford more empty slots, and so fewer collisions.
  static size_t room(size_t slots) { return slots * (slots < 1 << 15 ? 2 : 5) / 8; }

  // Random, so that no text can be written to collide. Ids do not depend on them.
  static const uint64_t kSeeds[2];
  Strings terms_;
  Buffer<Slot> slots_ = Buffer<Slot>(4, Slot{{0, 0}, kUnknown});
  unsigned shift_ = 62;  // a hash's top bits are its slot
};

}  // namespace naively
