// Short strings that are padded, so that they can be compared, hashed and copied 16 bytes at a
// time.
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

// The term must be padded as in Strings. Up to 32 bytes, no branch depends on its length.
// Model files depend on this function.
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

}  // namespace naively
