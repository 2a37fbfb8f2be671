// Text to terms, by the rules in docs/reference/tokens.md.
#pragma once

#include "unicode.hpp"
#include "vocabulary.hpp"

namespace naively {

// An n-gram is in group n - 1, and the other two kinds of term come after the longest.
constexpr uint8_t kMaxNgrams = 8, kOpeningGroup = 8, kStemGroup = 9;
// The words that stand for the start and the end of a text in its n-grams.
constexpr char kStartMarker[] = "<s>", kEndMarker[] = "</s>";
// A character n-gram starts with this sign, which no token holds, and it too is in group n - 1.
// So does a pair of stems, which has a space, and is in the group of stems.
constexpr char kCharactersSign = '\x1f';
// What stands for the start and the end of a token in its character n-grams.
constexpr char kBoundary = '_';

inline bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

// The bytes in the token's first `characters` characters.
size_t prefix_size(std::string_view token, size_t characters);

uint8_t group_of(std::string_view term);

// One document as a row of words, each followed by a space, so that any term is a slice of them:
// the start marker, the tokens, the end marker, the openings, the stems and the unaccented words.
// For character n-grams, it is the start marker, the tokens, the n-grams and the pairs.
// It is reused from one document to the next, to keep its memory.
class Document {
 public:
  // `count` terms of `words` words each, of which term i starts at word `first + i`.
  struct Series {
    size_t first, count, words;
  };

  Document();

  size_t tokens() const { return tokens_; }
  const std::vector<Series>& series() const { return series_; }
  // Padded as Vocabulary requires.
  std::string_view term(Series series, size_t i) const {
    const size_t* start = &starts_[series.first + i];
    return {bytes_.data() + *start, start[series.words] - *start - 1};
  }

 private:
  friend class Tokenizer;

  size_t words() const { return starts_.size() - 1; }
  std::string_view word(size_t i) const { return term({i, 1, 1}, 0); }
  void append(std::string_view head, std::string_view tail = {});

  Buffer<char> bytes_;
  Buffer<size_t> starts_{0};  // the last is where the next word goes
  size_t tokens_ = 0;
  bool is_ascii_ = true;
  std::vector<Series> series_;
  // Scratch space.
  Buffer<char> utf8_, lowered_, unaccented_;
  Buffer<Character> characters_;
  Buffer<int32_t> stop_ids_;
  Buffer<size_t> edges_;
};

class Tokenizer {
 public:
  struct Settings {
    size_t ngrams;
    bool punctuation, markers;
    size_t opening, stem;
    bool fold_variants, unaccented;
    size_t characters, min_characters, pair_window;
  };
  struct Place {
    uint32_t start, end;
  };
  using Places = std::vector<Place>;

  Tokenizer(Settings settings, Span<Text> stop_words);

  void split(Text text, Document& document) const;
  // A slower split, which also says where in the text each of the document's words comes from.
  Places locate(Text text, Document& document) const;

 private:
  void split_all(Text text, Document& document) const;
  void split_ascii(std::string_view text, Document& document) const;
  template <class Unit>
  bool split_simple(Span<Unit> text, Document& document) const;
  void split_unicode(std::string_view text, Document& document, Places* places) const;
  void drop_stop_words(Document& document, Places* places) const;
  void form_terms(Document& document, Places* places) const;
  void form_characters(Document& document, Places* places) const;
  void form_pairs(Document& document, Places* places) const;

  Settings settings_;
  Vocabulary stop_words_;
};

}  // namespace naively
