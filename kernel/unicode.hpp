// Encodings and normalisation, from tables of our own, so that tokens are the same everywhere.
#pragma once

#include <string_view>

#include "memory.hpp"

namespace naively {

// A string where its owner keeps it: in UTF-8, or in one of Python's three fixed widths.
struct Text {
  enum Encoding : uint8_t { kUtf8 = 0, kLatin1 = 1, kUcs2 = 2, kUcs4 = 4 };
  const void* data;
  uint32_t units;
  Encoding encoding;
};

// The text in UTF-8, written to `scratch` if need be. A surrogate becomes U+FFFD.
std::string_view as_utf8(Text text, Buffer<char>& scratch);
bool is_utf8(std::string_view bytes);

constexpr char32_t kReplacement = 0xFFFD, kInvalid = 0x110000;

inline bool is_surrogate(char32_t code) { return code - 0xD800 < 0x800; }

// Reads one character, or one byte as kInvalid.
inline char32_t read_utf8(const char*& at, const char* end) {
  const auto lead = static_cast<uint8_t>(*at++);
  if (lead < 0x80) return lead;
  const auto follows = [&](int i) { return i < end - at && (at[i] & 0xC0) == 0x80; };
  const auto bits = [&](int i) { return static_cast<char32_t>(at[i] & 0x3F); };
  const auto accept = [&](char32_t code, char32_t smallest, int more) {
    if (code < smallest || code >= kInvalid || is_surrogate(code)) return kInvalid;
    at += more;
    return code;
  };
  if (lead < 0xC0 || !follows(0)) return kInvalid;
  if (lead < 0xE0) return accept((lead & 0x1F) << 6 | bits(0), 0x80, 1);
  if (!follows(1)) return kInvalid;
  if (lead < 0xF0) return accept((lead & 0x0F) << 12 | bits(0) << 6 | bits(1), 0x800, 2);
  if (!follows(2)) return kInvalid;
  return accept((lead & 0x0F) << 18 | bits(0) << 12 | bits(1) << 6 | bits(2), 0x10000, 3);
}

// Writes up to four bytes, and returns their end.
inline char* write_utf8(char32_t code, char* out) {
  const auto put = [&out](char32_t byte) { *out++ = static_cast<char>(byte); };
  if (code < 0x80) {
    put(code);
    return out;
  }
  if (code < 0x800) {
    put(0xC0 | code >> 6);
  } else {
    if (code < 0x10000) {
      put(0xE0 | code >> 12);
    } else {
      put(0xF0 | code >> 18);
      put(0x80 | (code >> 12 & 0x3F));
    }
    put(0x80 | (code >> 6 & 0x3F));
  }
  put(0x80 | (code & 0x3F));
  return out;
}

enum Kind : uint8_t {
  kSpace,
  kLetter,  // or digit
  kSingle,  // a letter of a script that is written without spaces
  kMark,
  kPunctuation,  // or symbol
  kFlag,         // half of one
  kEmoji,
  kTone,
  kTag,
  kJoiner,
  kIgnored,
};

struct Character {
  char32_t code;
  uint32_t origin;  // its position in the original text, in characters
  Kind kind;
  uint8_t combining_class;
  bool composes;  // whether it can merge into a character before it
};

// A space, letter or sign that normalises to one character, whatever simple ones surround it.
struct Simple {
  char utf8[3];
  uint8_t size : 2;  // 0 for a character that is not simple
  uint8_t kind : 6;
};
constexpr char32_t kSimpleCodes = 0x10000;
// A table by code, of kSimpleCodes entries.
const Simple* simple_characters(bool fold_variants);

// Sets `out` to the text in NFKC, case-folded, without invisible characters, and followed by one
// space. Bytes that are not UTF-8 become U+FFFD. With `fold_variants`, optional marks are dropped
// and the variants of a letter become one.
void normalise(std::string_view text, bool fold_variants, Buffer<Character>& out);

// Sets `out` to a normalised Latin word without its accents. False if it is not such a word.
bool without_accents(std::string_view word, Buffer<char>& out);

}  // namespace naively
