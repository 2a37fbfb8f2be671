// The few operations that each compiler and processor spells differently.
#pragma once

#include <cstdint>
#include <cstring>

#if defined(__SSE2__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define NAIVELY_SSE2
#include <emmintrin.h>
#elif defined(__aarch64__) || defined(_M_ARM64)
#define NAIVELY_NEON
#include <arm_neon.h>
#endif
#ifdef _MSC_VER
#include <intrin.h>
#elif __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The kernel needs a little-endian processor."
#endif

namespace naively {

inline uint64_t load64(const void* bytes) {
  uint64_t word;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// The position of the lowest set bit, of which there must be one.
inline unsigned lowest_bit(uint64_t bits) {
#ifdef _MSC_VER
  unsigned long position;
  _BitScanForward64(&position, bits);
  return position;
#else
  return __builtin_ctzll(bits);
#endif
}

// The upper half of the 128-bit product.
inline uint64_t multiply_high(uint64_t a, uint64_t b) {
#ifdef _MSC_VER
  return __umulh(a, b);
#else
  return static_cast<uint64_t>(static_cast<__uint128_t>(a) * b >> 64);
#endif
}

inline void prefetch([[maybe_unused]] const void* address) {
#if !defined(_MSC_VER)
  __builtin_prefetch(address);
#elif defined(NAIVELY_SSE2)
  _mm_prefetch(static_cast<const char*>(address), _MM_HINT_T0);
#endif
}

// Bit i says whether low <= bytes[i] <= high, for 16 bytes of ASCII.
inline uint64_t within16(const char* bytes, char low, char high) {
#if defined(NAIVELY_SSE2)
  const __m128i block = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes));
  // The addition takes `high` to 127, and anything above it round to a negative number.
  const __m128i moved = _mm_add_epi8(block, _mm_set1_epi8(static_cast<char>(127 - high)));
  const __m128i floor = _mm_set1_epi8(static_cast<char>(126 - high + low));
  return static_cast<uint64_t>(_mm_movemask_epi8(_mm_cmpgt_epi8(moved, floor)));
#elif defined(NAIVELY_NEON)
  const uint8x16_t block = vld1q_u8(reinterpret_cast<const uint8_t*>(bytes));
  const uint8x16_t inside = vcleq_u8(vsubq_u8(block, vdupq_n_u8(low)), vdupq_n_u8(high - low));
  const uint8x16_t bits = vandq_u8(inside, vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201)));
  return vaddv_u8(vget_low_u8(bits)) | uint64_t{vaddv_u8(vget_high_u8(bits))} << 8;
#else
  uint64_t bits = 0;
  for (int i = 0; i < 16; ++i) bits |= uint64_t{low <= bytes[i] && bytes[i] <= high} << i;
  return bits;
#endif
}

// Bit i says whether numbers[i] == number, for 8 numbers.
inline uint64_t equal8(const uint32_t* numbers, uint32_t number) {
#if defined(NAIVELY_SSE2)
  const auto equal4 = [wanted = _mm_set1_epi32(static_cast<int>(number))](const uint32_t* four) {
    const __m128i block = _mm_loadu_si128(reinterpret_cast<const __m128i*>(four));
    return static_cast<uint64_t>(_mm_movemask_ps(_mm_castsi128_ps(_mm_cmpeq_epi32(block, wanted))));
  };
  return equal4(numbers) | equal4(numbers + 4) << 4;
#else
  uint64_t bits = 0;
  for (int i = 0; i < 8; ++i) bits |= uint64_t{numbers[i] == number} << i;
  return bits;
#endif
}

inline uint64_t within64(const char* bytes, char low, char high) {
  uint64_t bits = 0;
  for (int i = 0; i < 64; i += 16) bits |= within16(bytes + i, low, high) << i;
  return bits;
}

}  // namespace naively
