// Terms, numbered in the order they arrived.
#pragma once

#include <algorithm>
#include <string_view>

#include "growing.hpp"
#include "processor.hpp"

namespace naively {

// Sixteen bytes of a mask whose first `bytes` bytes, at most 16, are ones.
inline const int8_t* first_bytes(size_t bytes) {
  static constexpr int8_t kMask[32] = {-1, -1, -1, -1, -1, -1, -1, -1,
                                       -1, -1, -1, -1, -1, -1, -1, -1};
  return kMask + 16 - bytes;
}

// Whether two texts that are padded as in Strings are equal.
inline bool same_text(std::string_view one, std::string_view other) {
  if (one.size() != other.size() || one.size() > 32) return one == other;
  const auto differ = [&](size_t at) {
    return load64(one.data() + at) ^ load64(other.data() + at);
  };
  const size_t head = std::min<size_t>(one.size(), 16), last = one.size() - head;
  return (((differ(0) | differ(last)) & load64(first_bytes(head))) |
          ((differ(8) | differ(last + 8)) & load64(first_bytes(head) + 8))) == 0;
}

// Strings end to end. kPadding bytes can be read from the start of any of them.
class Strings {
 public:
  static constexpr size_t kPadding = 16;

  size_t size() const { return ends_.size(); }
  std::string_view operator[](size_t i) const {
    const size_t start = i ? ends_[i - 1] : 0;
    return {bytes_.data() + start, ends_[i] - start};
  }
  void push_back(std::string_view text) { std::copy(text.begin(), text.end(), add(text.size())); }
  // Faster, for a text that is itself padded.
  void push_padded(std::string_view text) {
    char* const out = add(text.size());
    std::memcpy(out, text.data(), kPadding);
    if (text.size() > 2 * kPadding) std::memcpy(out, text.data(), text.size());
    const size_t last = std::max(text.size(), kPadding) - kPadding;
    std::memcpy(out + last, text.data() + last, kPadding);
  }
  void clear() { ends_.resize(0); }
  // A string takes two waits for memory, which these start.
  void prefetch_place(size_t i) const { prefetch(&ends_[i]); }
  void prefetch_text(size_t i) const { prefetch((*this)[i].data()); }

  // The numbers in the order of their strings' bytes.
  Buffer<int32_t> sorted(Span<int32_t> ids) const;
  // Where each string ends, and their bytes without the padding.
  Span<size_t> ends() const { return {ends_.data(), size()}; }
  Span<char> bytes() const { return {bytes_.data(), size() ? ends_[size() - 1] : 0}; }

 private:
  char* add(size_t size) {
    const size_t start = bytes().size;
    bytes_.resize(start + size + kPadding);
    ends_.push_back(start + size);
    return bytes_.data() + start;
  }

  Growing<char> bytes_;
  Growing<size_t> ends_;
};

// Two hash tables with linear probing. The first terms to arrive, which include nearly all the
// common ones, have wide slots that hold their text. The long tail has narrow slots, in less than
// half the memory. Every term given to it must be padded as in Strings.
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
    Block block;
    for (size_t first = 0; first < count; first += kBlock) {
      const auto in_block = [&](size_t i) { return term(first + i); };
      look_up(std::min(kBlock, count - first), in_block, block, ids + first);
    }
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
  struct NarrowSlot {
    uint32_t hash;  // the top half
    int32_t id;
  };
  static constexpr size_t kBlock = 128;
  struct Block {
    Key keys[kBlock];
    uint64_t hashes[kBlock];
  };
  // As many as fit in a table of 2^18 slots.
  static constexpr size_t kMostWide = 5 << 15;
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
    const int8_t* mask = first_bytes(term.size());
    return {load64(term.data()) & load64(mask),
            (load64(term.data() + 8) & load64(mask + 8)) | uint64_t{term.size()} << 56};
  }

  // Looks up one block of terms. Each wait for memory is started for all of them, so that the waits
  // overlap.
  template <class Term>
  void look_up(size_t count, Term term, Block& block, int32_t* ids) const {
    const Slot* const slots = slots_.data();
    const unsigned shift = shift_;
    for (size_t i = 0; i < count; ++i) {
      const Key key = key_of(term(i));
      block.keys[i].low = key.low;
      block.keys[i].high = key.high;
      block.hashes[i] = mix(key.low, key.high);
      const Slot* slot = slots + (block.hashes[i] >> shift);
      prefetch(slot);
      prefetch(reinterpret_cast<const char*>(slot) + 2 * sizeof(Slot) - 1);
    }
    for (size_t i = 0; i < count; ++i) {
      ids[i] = slots_[probe(block.keys[i], block.hashes[i], [&] { return term(i); })].id;
    }
    if (size() <= kMostWide) return;

    uint8_t rest[kBlock];
    size_t unknown = 0, likely = 0;
    for (size_t i = 0; i < count; ++i) {
      rest[unknown] = static_cast<uint8_t>(i);
      unknown += ids[i] == kUnknown;
    }
    for (size_t j = 0; j < unknown; ++j) prefetch(&narrow_[block.hashes[rest[j]] >> narrow_shift_]);
    for (size_t j = 0; j < unknown; ++j) {
      const uint8_t i = rest[likely] = rest[j];
      ids[i] = narrow_[probe_narrow(block.hashes[i], [](int32_t) { return true; })].id;
      terms_.prefetch_place(std::max(ids[i], 0));
      likely += ids[i] != kUnknown;
    }
    for (size_t j = 0; j < likely; ++j) terms_.prefetch_text(ids[rest[j]]);
    for (size_t j = 0; j < likely; ++j) {
      const uint8_t i = rest[j];
      const auto is_it = [&](int32_t id) { return same_text(terms_[id], term(i)); };
      if (!is_it(ids[i])) ids[i] = narrow_[probe_narrow(block.hashes[i], is_it)].id;
    }
  }

  template <class IsIt>
  size_t probe_narrow(uint64_t hash, IsIt is_it) const {
    for (size_t at = hash >> narrow_shift_;; at = (at + 1) & (narrow_.size() - 1)) {
      const NarrowSlot slot = narrow_[at];
      if (slot.id == kUnknown || (slot.hash == hash >> 32 && is_it(slot.id))) return at;
    }
  }
  int32_t insert(std::string_view term, Key key, uint64_t hash);
  void double_narrow();

  // The slot that holds the term, or the empty one where it belongs.
  template <class Term>
  size_t probe(Key key, uint64_t hash, Term term) const {
    for (size_t at = hash >> shift_;; at = (at + 1) & (~uint64_t{0} >> shift_)) {
      const Slot& slot = slots_[at];
      const bool same = ((slot.key.low ^ key.low) | (slot.key.high ^ key.high)) == 0;
      if (slot.id == kUnknown ||
          (same && (key.high != kLong || same_text(terms_[slot.id], term())))) {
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
  Growing<NarrowSlot> narrow_;
  unsigned shift_ = 62, narrow_shift_ = 64;  // a hash's top bits are its slot
};

}  // namespace naively
