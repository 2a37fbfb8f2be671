#include "unicode.hpp"

#include <algorithm>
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

constexpr char32_t kReplacement = 0xFFFD, kInvalid = 0x110000;

// Hangul composes by arithmetic: a lead, a vowel and perhaps a tail make a syllable.
constexpr char32_t kLead = 0x1100, kVowel = 0x1161, kTail = 0x11A7, kSyllable = 0xAC00;
constexpr char32_t kLeads = 19, kVowels = 21, kTails = 28;

bool is_surrogate(char32_t code) { return code - 0xD800 < 0x800; }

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

template <class Unit>
std::string_view transcode(Text text, Buffer<char>& scratch) {
  scratch.clear();
  char* out = extend(scratch, size_t{text.units} * 4);
  for (const char32_t code : Span<Unit>{static_cast<const Unit*>(text.data), text.units}) {
    out = write_utf8(is_surrogate(code) ? kReplacement : code, out);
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

void normalise(std::string_view text, Buffer<Character>& out) {
  static const Database database;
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
  if (has_marks) {
    order_marks(out);
    compose(out);
  }
}

}  // namespace naively
