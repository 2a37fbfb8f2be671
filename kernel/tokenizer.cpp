#include "tokenizer.hpp"

#include <bitset>

namespace naively {
namespace {

// Text is split a piece at a time, to keep the scratch space in the cache.
constexpr size_t kPiece = 1 << 14;
constexpr char kOpeningSign = '^', kStemSign = '-';

bool is_ascii16(const char* bytes) {
  return ((load64(bytes) | load64(bytes + 8)) & 0x8080808080808080) == 0;
}

size_t ascii_prefix(std::string_view text) {
  size_t at = 0;
  while (at + 16 <= text.size() && is_ascii16(&text[at])) at += 16;
  while (at < text.size() && !(text[at] & 0x80)) ++at;
  return at;
}

// No token and no normalisation reaches across one of these bytes.
bool is_blank(char byte) { return static_cast<uint8_t>(byte) <= ' '; }

// Where to go back to the ASCII path: at a blank, once there is enough ASCII to be worth it.
size_t unicode_prefix(std::string_view text, size_t at) {
  while (at < kPiece && at + 16 <= text.size() && !is_ascii16(&text[at])) at += 16;
  while (at < text.size() && !is_blank(text[at])) ++at;
  return at;
}

// Reads one character, which is a surrogate if it is not valid or lies past the table of simple
// ones.
char32_t read_code(const uint16_t*& at, const uint16_t*) { return *at++; }
char32_t read_code(const char*& at, const char* end) {
  const char32_t code = read_utf8(at, end);
  return code < kSimpleCodes ? code : 0xD800;
}

// The end of the token that starts at `at`, or `at` if none does. The text ends with a space.
inline const Character* token_end(const Character* at, bool punctuation) {
  const auto skip_marks = [](const Character* next) {
    while (next->kind == kMark) ++next;
    return next;
  };
  switch (at->kind) {
    case kLetter:
      do {
        at = skip_marks(at + 1);
      } while (at->kind == kLetter || (at->code == '\'' && at[1].kind == kLetter));
      return at;
    case kSingle:
      return skip_marks(at + 1);
    case kPunctuation:
      return punctuation ? skip_marks(at + 1) : at;
    case kFlag:
      return at + (at[1].kind == kFlag ? 2 : 1);
    case kEmoji:
    case kTone:
      for (++at;; at += 2) {
        while (at->kind == kTone || at->kind == kTag || at->kind == kMark) ++at;
        if (at->kind != kJoiner || at[1].kind != kEmoji) return at;
      }
    default:
      return at;
  }
}

}  // namespace

size_t prefix_size(std::string_view token, size_t characters) {
  size_t size = 0;
  for (; size < token.size() && characters > 0; --characters) {
    const auto lead = static_cast<uint8_t>(token[size]);
    size += 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0);
  }
  return size;
}

uint8_t group_of(std::string_view term) {
  if (term.size() > 1 && term.front() == kCharactersSign) {
    if (term.find(' ') != term.npos) return kStemGroup;
    const size_t more = std::count_if(term.begin() + 2, term.end(), starts_character);
    return static_cast<uint8_t>(std::min<size_t>(more, kMaxNgrams - 1));
  }
  size_t spaces = 0;
  for (size_t at = 0; at < term.size(); at += 16) {
    // The last 16 bytes may overlap those before, and a short term's run into its padding.
    const size_t start = std::min(at, std::max<size_t>(term.size(), 16) - 16);
    const uint64_t inside = (uint64_t{1} << std::min<size_t>(term.size(), 16)) - 1;
    spaces +=
        std::bitset<16>((within16(term.data() + start, ' ', ' ') & inside) >> (at - start)).count();
  }
  if (spaces == 0 && term.size() > 1) {
    if (term.front() == kOpeningSign) return kOpeningGroup;
    if (term.back() == kStemSign) return kStemGroup;
  }
  return static_cast<uint8_t>(std::min<size_t>(spaces, kMaxNgrams - 1));
}

Document::Document() {
  // Enough for a short text, which then does not pay for growing them step by step.
  bytes_.reserve(512);
  starts_.reserve(256);
  append(kStartMarker);
}

void Document::append(std::string_view head, std::string_view tail) {
  const size_t start = starts_.back(), end = start + head.size() + tail.size();
  if (bytes_.size() < end + Strings::kPadding) bytes_.resize(end + Strings::kPadding);
  *std::copy(tail.begin(), tail.end(), std::copy(head.begin(), head.end(), &bytes_[start])) = ' ';
  starts_.push_back(end + 1);
}

Tokenizer::Tokenizer(Settings settings, Span<Text> stop_words) : settings_(settings) {
  require(settings.ngrams >= 1 && settings.ngrams <= kMaxNgrams, "ngrams is out of range");
  require(settings.min_characters >= 1 && settings.characters <= kMaxNgrams,
          "characters is out of range");
  Document document;
  Strings words;
  for (const Text text : stop_words) {
    split_all(text, document);
    for (size_t i = 1; i < document.words(); ++i) words.push_back(document.word(i));
  }
  stop_words_.intern(words, extend(document.stop_ids_, words.size()));
}

void Tokenizer::split(Text text, Document& document) const {
  split_all(text, document);
  drop_stop_words(document, nullptr);
  form_terms(document, nullptr);
}

Tokenizer::Places Tokenizer::locate(Text text, Document& document) const {
  Places places(1);
  document.starts_.resize(2);
  document.is_ascii_ = false;
  split_unicode(as_utf8(text, document.utf8_), document, &places);
  drop_stop_words(document, &places);
  form_terms(document, &places);
  return places;
}

void Tokenizer::split_all(Text text, Document& document) const {
  document.starts_.resize(2);
  document.is_ascii_ = text.encoding != Text::kUcs2;
  if (text.encoding == Text::kUcs2 && text.units <= kPiece) {
    const Span<uint16_t> units{static_cast<const uint16_t*>(text.data), text.units};
    if (split_simple(units, document)) return;
  }
  for (std::string_view rest = as_utf8(text, document.utf8_); !rest.empty();) {
    const size_t ascii = ascii_prefix(rest.substr(0, kPiece));
    if (ascii == rest.size()) return split_ascii(rest, document);
    size_t start = ascii;
    while (start > 0 && !is_blank(rest[start - 1])) --start;
    if (start > 0) split_ascii(rest.substr(0, start), document);
    const size_t end = unicode_prefix(rest, ascii);
    document.is_ascii_ = false;
    const std::string_view piece = rest.substr(start, end - start);
    if (!split_simple(Span<char>{piece.data(), piece.size()}, document)) {
      split_unicode(piece, document, nullptr);
    }
    rest.remove_prefix(end);
  }
}

// Classifies 64 bytes at a time into bit masks, and reads the tokens' edges off the masks.
void Tokenizer::split_ascii(std::string_view text, Document& document) const {
  document.lowered_.resize(text.size() + 64 + Strings::kPadding);
  char* const lowered = document.lowered_.data();
  std::transform(text.begin(), text.end(), lowered, [](char byte) {
    return static_cast<char>(byte + (static_cast<uint8_t>(byte - 'A') < 26 ? 'a' - 'A' : 0));
  });
  std::memset(lowered + text.size(), 0, 64 + Strings::kPadding);

  size_t used = document.starts_.back();
  document.bytes_.resize(used + 2 * text.size() + Strings::kPadding);
  char* const out = document.bytes_.data();
  size_t* next_start = extend(document.starts_, text.size());
  const auto emit = [&](size_t start, size_t end) {
    // Copying a fixed 16 bytes is one instruction, and the next token overwrites the excess.
    std::memcpy(out + used, lowered + start, 16);
    if (end - start > 16) std::memcpy(out + used, lowered + start, end - start);
    used += end - start;
    out[used++] = ' ';
    *next_start++ = used;
  };

  // The top bits of the block before, and the start of a token that it left unfinished.
  uint64_t was_letter = 0, was_word = 0, was_sign = 0;
  size_t unfinished = 0;
  for (size_t base = 0; base <= text.size(); base += 64) {
    const char* block = lowered + base;
    const uint64_t letter = within64(block, 'a', 'z') | within64(block, '0', '9');
    const uint64_t next = static_cast<uint64_t>((block[64] >= 'a') & (block[64] <= 'z')) |
                          static_cast<uint64_t>((block[64] >= '0') & (block[64] <= '9'));
    const uint64_t between = (letter << 1 | was_letter) & (letter >> 1 | next << 63);
    const uint64_t word = letter | (within64(block, '\'', '\'') & between);
    const uint64_t sign = settings_.punctuation ? within64(block, '!', '~') & ~word : 0;
    const uint64_t after_word = word << 1 | was_word;
    uint64_t starts = (word & ~after_word) | sign;
    uint64_t ends = (after_word & ~word) | sign << 1 | was_sign;
    if ((was_word | was_sign) && ends) {
      emit(unfinished, base + lowest_bit(ends));
      ends &= ends - 1;
    }
    for (; ends; starts &= starts - 1, ends &= ends - 1) {
      emit(base + lowest_bit(starts), base + lowest_bit(ends));
    }
    if (starts) unfinished = base + lowest_bit(starts);
    was_letter = letter >> 63;
    was_word = word >> 63;
    was_sign = sign >> 63;
  }
  document.starts_.resize(next_start - document.starts_.data());
}

// Case-folds and splits in one pass, with no branch on where tokens end. At a character that is not
// simple, it gives up and leaves the document as it was.
template <class Unit>
bool Tokenizer::split_simple(Span<Unit> text, Document& document) const {
  const Simple* const simple = simple_characters(settings_.fold_variants);
  const size_t words = document.starts_.size();
  size_t used = document.starts_.back();
  document.bytes_.resize(used + 4 * text.size + Strings::kPadding);
  char* const out = document.bytes_.data();
  size_t* next_start = extend(document.starts_, text.size + 1);
  const auto end_token_if = [&](bool ends) {
    out[used] = ' ';
    *next_start = used += ends;
    next_start += ends;
  };
  const unsigned lone_kinds = 1 << kSingle | settings_.punctuation << kPunctuation;
  bool in_word = false;
  for (const Unit *at = text.begin(), *end = text.end(); at < end;) {
    const Simple& is = simple[read_code(at, end)];
    const unsigned size = is.size, kind = is.kind;
    if (size == 0) {
      document.starts_.resize(words);
      return false;
    }
    bool is_letter = kind == kLetter;
    if (const Unit* next = at; is.utf8[0] == '\'' && in_word && next < end) {
      is_letter = simple[read_code(next, end)].kind == kLetter;
    }
    const bool is_lone = (lone_kinds >> kind & 1) & !is_letter;
    end_token_if(in_word & !is_letter);
    std::memcpy(out + used, &is, sizeof is);
    used += size * (is_letter | is_lone);
    end_token_if(is_lone);
    in_word = is_letter;
  }
  end_token_if(in_word);
  document.starts_.resize(next_start - document.starts_.data());
  return true;
}

void Tokenizer::split_unicode(std::string_view text, Document& document, Places* places) const {
  normalise(text, settings_.fold_variants, document.characters_);
  const Span<Character> characters = view(document.characters_);
  const size_t used = document.starts_.back();
  document.bytes_.resize(used + 5 * characters.size + Strings::kPadding);
  char* const bytes = document.bytes_.data();
  char* out = bytes + used;
  size_t* next_start = extend(document.starts_, characters.size);
  const bool punctuation = settings_.punctuation;
  for (const Character* at = characters.begin(); at < characters.end();) {
    const Character* end = token_end(at, punctuation);
    if (end == at) {
      ++at;
      continue;
    }
    // One character can give several tokens, as ½ does, and then they share its place.
    if (places) places->push_back({at->origin, std::max(end->origin, end[-1].origin + 1)});
    for (; at < end; ++at) out = write_utf8(at->code, out);
    *out++ = ' ';
    *next_start++ = out - bytes;
  }
  document.starts_.resize(next_start - document.starts_.data());
}

void Tokenizer::drop_stop_words(Document& document, Places* places) const {
  if (stop_words_.size() == 0) return;
  const size_t words = document.words();
  document.stop_ids_.resize(words);
  stop_words_.find(words, [&](size_t i) { return document.word(i); }, document.stop_ids_.data());
  size_t kept = 0, used = 0;
  for (size_t i = 0; i < words; ++i) {
    if (document.stop_ids_[i] != Vocabulary::kUnknown) continue;
    const std::string_view word = document.word(i);
    std::memmove(&document.bytes_[used], word.data(), word.size() + 1);
    if (places) (*places)[kept] = (*places)[i];
    document.starts_[kept++] = used;
    used += word.size() + 1;
  }
  document.starts_[kept] = used;
  document.starts_.resize(kept + 1);
  if (places) places->resize(kept);
}

void Tokenizer::form_terms(Document& document, Places* places) const {
  if (settings_.characters > 0) return form_characters(document, places);
  const size_t tokens = document.tokens_ = document.words() - 1;
  document.series_.assign({{1, tokens, 1}});
  if (tokens == 0) return;

  document.append(kEndMarker);
  if (places) {
    places->front() = {(*places)[1].start, (*places)[1].start};
    places->push_back({places->back().end, places->back().end});
  }
  const size_t first = settings_.markers ? 0 : 1, words = settings_.markers ? tokens + 2 : tokens;
  for (size_t n = 2; n <= std::min(settings_.ngrams, words); ++n) {
    document.series_.push_back({first, words - n + 1, n});
  }
  const bool unaccented = settings_.unaccented && !document.is_ascii_;
  if (settings_.opening == 0 && settings_.stem == 0 && !unaccented) return;

  // Room for every term, so that a token does not move while it is being copied.
  document.bytes_.resize(4 * document.starts_.back() + Strings::kPadding);
  for (size_t i = 1; i <= std::min(settings_.opening, tokens); ++i) {
    document.append({&kOpeningSign, 1}, document.word(i));
    if (places) places->push_back((*places)[i]);
  }
  for (size_t i = 1; settings_.stem > 0 && i <= tokens; ++i) {
    const std::string_view token = document.word(i);
    if (token.size() <= settings_.stem) continue;
    const size_t size = prefix_size(token, settings_.stem);
    if (size == token.size()) continue;
    document.append(token.substr(0, size), {&kStemSign, 1});
    if (places) places->push_back((*places)[i]);
  }
  for (size_t i = 1; unaccented && i <= tokens; ++i) {
    const std::string_view token = document.word(i);
    Buffer<char>& bare = document.unaccented_;
    if (ascii_prefix(token) == token.size() || !without_accents(token, bare)) continue;
    document.append({bare.data(), bare.size()});
    if (places) places->push_back((*places)[i]);
  }
  document.series_.push_back({tokens + 2, document.words() - (tokens + 2), 1});
}

}  // namespace naively
