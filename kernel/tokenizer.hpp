// Text to tokens, by the rules in docs/tokens.md.
#pragma once

#include "unicode.hpp"
#include "vocabulary.hpp"

namespace naively {

constexpr size_t kMaxNgrams = 8;

// One document's tokens, each followed by a space, so that an n-gram is a slice of them.
// It is reused from one document to the next, to keep its memory.
class Tokens {
 public:
  size_t size() const { return starts_.size() - 1; }
  size_t ngram_count(size_t n) const { return size() < n ? 0 : size() - n + 1; }
  // The n tokens from `first` on, padded as Vocabulary needs.
  std::string_view ngram(size_t first, size_t n) const {
    return {bytes_.data() + starts_[first], starts_[first + n] - starts_[first] - 1};
  }

 private:
  friend class Tokenizer;
  Buffer<char> bytes_;
  Buffer<size_t> starts_{0};  // the last is where the next token goes
  // Scratch space.
  Buffer<char> utf8_, lowered_;
  Buffer<Character> characters_;
  Buffer<int32_t> stop_ids_;
};

class Tokenizer {
 public:
  struct Place {
    uint32_t start, end;
  };

  Tokenizer(size_t ngrams, Span<Text> stop_words, bool punctuation);

  size_t ngrams() const { return ngrams_; }
  void split(Text text, Tokens& tokens) const;
  // A slower split, which also says where each token is in the text.
  std::vector<Place> locate(Text text, Tokens& tokens) const;

 private:
  void split_all(Text text, Tokens& tokens) const;
  void split_ascii(std::string_view text, Tokens& tokens) const;
  void split_unicode(std::string_view text, Tokens& tokens, std::vector<Place>* places) const;
  void drop_stop_words(Tokens& tokens, std::vector<Place>* places) const;

  size_t ngrams_;
  bool punctuation_;
  Vocabulary stop_words_;
};

}  // namespace naively
