#include "unicode.hpp"

#include <algorithm>
#include <cstring>
#include <iterator>

namespace naively {
namespace {

struct Run {
  char32_t first;
  Kind kind;
  uint8_t combining_class;
};

struct Pair {
  char32_t first, second, composite;
};

#include "unicode_data.inc"

// Hangul composes by arithmetic: a lead, a vowel and perhaps a tail make a syllable.
constexpr char32_t kLead = 0x1100, kVowel = 0x1161, kTail = 0x11A7, kSyllable = 0xAC00;
constexpr char32_t kLeads = 19, kVowels = 21, kTails = 28;

template <class Unit>
std::string_view transcode(Text text, Buffer<char>& scratch) {
  scratch.clear();
  char* out = extend(scratch, size_t{text.units} * 4);
  const Unit* at = static_cast<const Unit*>(text.data);
  for (const Unit* const end = at + text.units; at < end;) {
    // One accent makes Python widen a whole text, so most blocks are still ASCII.
    Unit block[16] = {}, all = 0;
    const size_t size = std::min<size_t>(16, end - at);
    if (size == 16) std::memcpy(block, at, sizeof block);
    for (const Unit code : block) all |= code;
    if (size == 16 && all < 0x80) {
      out = std::copy_n(block, 16, out);
    } else {
      for (const char32_t code : Span<Unit>{at, size}) {
        out = write_utf8(is_surrogate(code) ? kReplacement : code, out);
      }
    }
    at += size;
  }
  return {scratch.data(), static_cast<size_t>(out - scratch.data())};
}

struct Properties {
  Kind kind;
  uint8_t combining_class;
  uint16_t composes : 1;
  uint16_t folding : 15;  // where its length is in kFoldings, or 0 if it stays as it is
};
static_assert(std::size(kFoldings) < 1 << 15);

// The generated tables, spread out for look-up by code.
class Database {
 public:
  Database() : flat_(kFlat) {
    for (const Run* run = kRuns; run->first < kFlat; ++run) {
      std::fill(flat_.begin() + run->first, flat_.begin() + std::min(run[1].first, kFlat),
                Properties{run->kind, run->combining_class, 0, 0});
    }
    for (size_t i = 0; i < std::size(kFoldings); i += 2 + kFoldings[i + 1]) {
      flat_[kFoldings[i]].folding = static_cast<uint16_t>(i + 1);
    }
    for (const Pair& pair : kPairs) flat_[pair.second].composes = 1;
    for (char32_t code = kVowel; code < kTail + kTails; ++code) flat_[code].composes = 1;
  }

  Properties operator[](char32_t code) const {
    if (code < kFlat) return flat_[code];
    const Run* after = std::partition_point(std::begin(kRuns), std::end(kRuns),
                                            [code](const Run& run) { return run.first <= code; });
    return {after[-1].kind, 0, 0, 0};
  }

 private:
  static constexpr char32_t kFlat = 0x30000;  // nothing above folds or combines
  std::vector<Properties> flat_;
};

const Database& tables() {
  static const Database database;
  return database;
}

// The one character that two make, or 0.
char32_t composite(char32_t first, char32_t second) {
  if (first - kLead < kLeads && second - kVowel < kVowels) {
    return kSyllable + ((first - kLead) * kVowels + (second - kVowel)) * kTails;
  }
  if (first - kSyllable < kLeads * kVowels * kTails && (first - kSyllable) % kTails == 0 &&
      second > kTail && second < kTail + kTails) {
    return first + (second - kTail);
  }
  const Pair* pair = std::partition_point(std::begin(kPairs), std::end(kPairs), [=](const Pair& p) {
    return p.first < first || (p.first == first && p.second < second);
  });
  const bool found = pair != std::end(kPairs) && pair->first == first && pair->second == second;
  return found ? pair->composite : 0;
}

// Canonical ordering, as in Unicode Standard Annex 15.
void order_marks(Buffer<Character>& text) {
  const auto before = [](const Character& a, const Character& b) {
    return a.combining_class < b.combining_class;
  };
  for (auto first = text.begin(); first != text.end(); ++first) {
    auto last = first;
    while (last->combining_class) ++last;
    if (!std::is_sorted(first, last, before)) std::stable_sort(first, last, before);
    first = last;
  }
}

// Canonical composition, from the same annex.
void compose(Buffer<Character>& text) {
  size_t kept = 1, base = 0;
  for (size_t i = 1; i < text.size(); ++i) {
    const Character& next = text[i];
    const bool reaches = kept == base + 1 || text[kept - 1].combining_class < next.combining_class;
    if (next.composes && reaches) {
      if (const char32_t both = composite(text[base].code, next.code)) {
        text[base].code = both;
        continue;
      }
    }
    if (!next.combining_class) base = kept;
    text[kept++] = next;
  }
  text.resize(kept);
}

bool is_accent(char32_t code) { return code >= 0x300 && code <= 0x36F; }

// The letter that stands for all variants of this one.
char32_t usual_variant(char32_t code) {
  switch (code) {
    case 0x131:  // Turkish dotless i, whose capital is I
      return 'i';
    case 0x671:  // Arabic alef wasla
      return 0x627;
    case 0x629:  // teh marbuta
      return 0x647;
    case 0x6A9:  // Persian kaf
      return 0x643;
    case 0x649:  // alef maksura
    case 0x6CC:  // Persian yeh
      return 0x64A;
    case 0x901:  // Devanagari candrabindu
      return 0x902;
    default:
      return code;
  }
}

constexpr char32_t kBreve = 0x306, kDotAbove = 0x307, kTatweel = 0x640, kNukta = 0x93C;

// Whether writers often leave this character out. `base` is the last one before it that is no mark.
bool is_optional(char32_t code, Kind kind, char32_t base) {
  if (is_accent(code)) {
    const bool greek_or_cyrillic = base >= 0x370 && base <= 0x52F;
    return greek_or_cyrillic ? code != kBreve : base == 'i' && code == kDotAbove;
  }
  const bool hebrew_arabic_or_syriac = code >= 0x590 && code <= 0x74F;
  return (hebrew_arabic_or_syriac && kind == kMark) || code == kTatweel || code == kNukta;
}

// Drops the optional marks of decomposed text, and gives each letter its usual variant.
void merge_variants(Buffer<Character>& text) {
  size_t kept = 0;
  char32_t base = ' ';
  for (Character next : text) {
    if (is_optional(next.code, next.kind, base)) continue;
    next.code = usual_variant(next.code);
    if (next.kind != kMark) base = next.code;
    text[kept++] = next;
  }
  text.resize(kept);
}

template <bool kFoldVariants>
const Simple* simple_table() {
  static const std::vector<Simple> table = [] {
    const Database& database = tables();
    std::vector<Simple> simple(kSimpleCodes);
    Buffer<Character> alone;
    for (char32_t code = 0; code < kSimpleCodes; ++code) {
      const uint16_t folding = database[code].folding;
      const Properties first = database[folding ? kFoldings[folding + 1] : code];
      if (first.combining_class || first.composes || is_surrogate(code)) continue;
      char bytes[4] = {};
      char* end = write_utf8(code, bytes);
      if (folding || usual_variant(code) != code || code == kTatweel) {
        normalise({bytes, static_cast<size_t>(end - bytes)}, kFoldVariants, alone);
        if (alone.size() != 2 || alone[0].code >= kSimpleCodes) continue;
        end = write_utf8(alone[0].code, bytes);
      }
      if (first.kind == kMark || first.kind > kPunctuation) continue;
      simple[code] = {
          {bytes[0], bytes[1], bytes[2]}, static_cast<uint8_t>(end - bytes), first.kind};
    }
    return simple;
  }();
  return table.data();
}

// What a keyboard without it types for a Latin letter that does not decompose, or nothing.
std::string_view ascii_spelling(char32_t code) {
  constexpr std::pair<char32_t, std::string_view> kSpellings[] = {
      {0xE6, "ae"}, {0x153, "oe"}, {0xF8, "o"}, {0x111, "d"}, {0x127, "h"}, {0x142, "l"}};
  for (const auto& [letter, spelling] : kSpellings) {
    if (code == letter) return spelling;
  }
  return {};
}

}  // namespace

std::string_view as_utf8(Text text, Buffer<char>& scratch) {
  switch (text.encoding) {
    case Text::kLatin1:
      return transcode<uint8_t>(text, scratch);
    case Text::kUcs2:
      return transcode<uint16_t>(text, scratch);
    case Text::kUcs4:
      return transcode<uint32_t>(text, scratch);
    default:
      return {static_cast<const char*>(text.data), text.units};
  }
}

bool is_utf8(std::string_view bytes) {
  for (const char *at = bytes.data(), *end = at + bytes.size(); at < end;) {
    if (read_utf8(at, end) == kInvalid) return false;
  }
  return true;
}

const Simple* simple_characters(bool fold_variants) {
  return fold_variants ? simple_table<true>() : simple_table<false>();
}

bool without_accents(std::string_view word, Buffer<char>& out) {
  const Database& database = tables();
  out.clear();
  for (const char *at = word.data(), *end = at + word.size(); at < end;) {
    const char32_t code = read_utf8(at, end);
    const Properties is = database[code];
    if (out.empty() && is.kind != kLetter) return false;
    if (is_accent(code)) continue;
    const char32_t base = is.folding ? kFoldings[is.folding + 1] : code;
    const char letter = static_cast<char>(base);
    const auto spelling = base < 0x80 ? std::string_view(&letter, 1) : ascii_spelling(base);
    if (spelling.empty()) return false;
    std::copy(spelling.begin(), spelling.end(), extend(out, spelling.size()));
  }
  return true;
}

void normalise(std::string_view text, bool fold_variants, Buffer<Character>& out) {
  const Database& database = tables();
  // Only a folding can give more characters than it has bytes, and it makes its own room.
  out.resize(text.size() + 1);
  Character* next = out.data();
  uint32_t origin = 0;
  bool has_marks = false;
  for (const char *at = text.data(), *end = at + text.size(); at < end; ++origin) {
    char32_t code = read_utf8(at, end);
    if (code == kInvalid) code = kReplacement;
    const Properties is = database[code];
    if (!(is.combining_class | is.composes | is.folding) && is.kind < kTag) {
      *next++ = {code, origin, is.kind, 0, false};
      continue;
    }
    const char32_t itself[] = {1, code};
    const char32_t* folding = is.folding ? &kFoldings[is.folding] : itself;
    const Span<char32_t> parts{folding + 1, *folding};
    if (parts.size > 1) {
      const size_t size = next - out.data();
      extend(out, parts.size);
      next = out.data() + size;
    }
    for (const char32_t part : parts) {
      const Properties it = database[part];
      const bool in_emoji = next > out.data() && next[-1].kind >= kEmoji && next[-1].kind <= kTag;
      if (it.kind == kIgnored || (it.kind >= kTag && !in_emoji)) continue;
      has_marks |= (it.combining_class | it.composes) != 0;
      *next++ = {part, origin, it.kind, it.combining_class, it.composes != 0};
    }
  }
  *next++ = {' ', origin, kSpace, 0, false};
  out.resize(next - out.data());
  if (fold_variants) merge_variants(out);
  if (has_marks) {
    order_marks(out);
    compose(out);
  }
}

}  // namespace naively
