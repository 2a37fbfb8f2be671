#include "tokenizer.hpp"

namespace naively {
namespace {

// Text is split a piece at a time, to keep the scratch space in the cache.
constexpr size_t kPiece = 1 << 14;

size_t ascii_prefix(std::string_view text) {
  size_t at = 0;
  while (at + 16 <= text.size() &&
         !((load64(&text[at]) | load64(&text[at + 8])) & 0x8080808080808080)) {
    at += 16;
  }
  while (at < text.size() && !(text[at] & 0x80)) ++at;
  return at;
}

// No token and no normalisation reaches across one of these bytes.
bool is_blank(char byte) { return static_cast<uint8_t>(byte) <= ' '; }

// Where to go back to the ASCII path: at a blank that enough ASCII follows to be worth it.
size_t unicode_prefix(std::string_view text, size_t at) {
  for (; at < text.size(); ++at) {
    if (is_blank(text[at]) && (at >= kPiece || ascii_prefix(text.substr(at, 16)) == 16)) break;
  }
  return at;
}

// The end of the token that starts at `at`, or `at` if none does. The text ends with a space.
const Character* token_end(const Character* at, bool punctuation) {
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

Tokenizer::Tokenizer(size_t ngrams, Span<Text> stop_words, bool punctuation)
    : ngrams_(ngrams), punctuation_(punctuation) {
  require(ngrams >= 1 && ngrams <= kMaxNgrams, "ngrams is out of range");
  Tokens tokens;
  Strings words;
  for (const Text text : stop_words) {
    split_all(text, tokens);
    for (size_t i = 0; i < tokens.size(); ++i) words.push_back(tokens.ngram(i, 1));
  }
  stop_words_.intern(words, extend(tokens.stop_ids_, words.size()));
}

void Tokenizer::split(Text text, Tokens& tokens) const {
  split_all(text, tokens);
  drop_stop_words(tokens, nullptr);
}

std::vector<Tokenizer::Place> Tokenizer::locate(Text text, Tokens& tokens) const {
  std::vector<Place> places;
  tokens.starts_.resize(1);
  split_unicode(as_utf8(text, tokens.utf8_), tokens, &places);
  drop_stop_words(tokens, &places);
  return places;
}

void Tokenizer::split_all(Text text, Tokens& tokens) const {
  tokens.starts_.resize(1);
  for (std::string_view rest = as_utf8(text, tokens.utf8_); !rest.empty();) {
    const size_t ascii = ascii_prefix(rest.substr(0, kPiece));
    if (ascii == rest.size()) return split_ascii(rest, tokens);
    size_t start = ascii;
    while (start > 0 && !is_blank(rest[start - 1])) --start;
    if (start > 0) split_ascii(rest.substr(0, start), tokens);
    const size_t end = unicode_prefix(rest, ascii);
    split_unicode(rest.substr(start, end - start), tokens, nullptr);
    rest.remove_prefix(end);
  }
}

// Classes 64 bytes at a time into bit masks, and reads the tokens' edges off the masks.
void Tokenizer::split_ascii(std::string_view text, Tokens& tokens) const {
  tokens.lowered_.resize(text.size() + 64 + Strings::kPadding);
  char* const lowered = tokens.lowered_.data();
  std::transform(text.begin(), text.end(), lowered, [](char byte) {
    return static_cast<char>(byte + (static_cast<uint8_t>(byte - 'A') < 26 ? 'a' - 'A' : 0));
  });
  std::memset(lowered + text.size(), 0, 64 + Strings::kPadding);

  size_t used = tokens.starts_.back();
  tokens.bytes_.resize(used + 2 * text.size() + Strings::kPadding);
  char* const out = tokens.bytes_.data();
  size_t* next_start = extend(tokens.starts_, text.size());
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
    const uint64_t sign = punctuation_ ? within64(block, '!', '~') & ~word : 0;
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
  tokens.starts_.resize(next_start - tokens.starts_.data());
}

void Tokenizer::split_unicode(std::string_view text, Tokens& tokens,
                              std::vector<Place>* places) const {
  normalise(text, tokens.characters_);
  const Span<Character> characters = view(tokens.characters_);
  const size_t used = tokens.starts_.back();
  tokens.bytes_.resize(used + 5 * characters.size + Strings::kPadding);
  char* out = tokens.bytes_.data() + used;
  for (const Character* at = characters.begin(); at < characters.end();) {
    const Character* end = token_end(at, punctuation_);
    if (end == at) {
      ++at;
      continue;
    }
    // One character can give several tokens, as ½ does, and then they share its place.
    if (places) places->push_back({at->origin, std::max(end->origin, end[-1].origin + 1)});
    for (; at < end; ++at) out = write_utf8(at->code, out);
    *out++ = ' ';
    tokens.starts_.push_back(out - tokens.bytes_.data());
  }
}

void Tokenizer::drop_stop_words(Tokens& tokens, std::vector<Place>* places) const {
  if (stop_words_.size() == 0) return;
  const size_t count = tokens.size();
  tokens.stop_ids_.resize(count);
  stop_words_.find(count, [&](size_t i) { return tokens.ngram(i, 1); }, tokens.stop_ids_.data());
  size_t kept = 0, used = 0;
  for (size_t i = 0; i < count; ++i) {
    if (tokens.stop_ids_[i] != Vocabulary::kUnknown) continue;
    const std::string_view token = tokens.ngram(i, 1);
    std::memmove(&tokens.bytes_[used], token.data(), token.size() + 1);
    if (places) (*places)[kept] = (*places)[i];
    tokens.starts_[kept++] = used;
    used += token.size() + 1;
  }
  tokens.starts_[kept] = used;
  tokens.starts_.resize(kept + 1);
  if (places) places->resize(kept);
}

}  // namespace naively
