// The character n-grams of a document's tokens, by the rules in docs/tokens.md.
#include "tokenizer.hpp"

namespace naively {

void Tokenizer::form_characters(Document& document, Places* places) const {
  const size_t tokens = document.tokens_ = document.words() - 1;
  // A token between two boundaries. Its character i is from edges[i] to edges[i + 1].
  Buffer<char>& padded = document.lowered_;
  Buffer<size_t>& edges = document.edges_;
  for (size_t word = 1; word <= tokens; ++word) {
    const std::string_view token = document.word(word);
    padded.assign(token.size() + 2, kBoundary);
    std::copy(token.begin(), token.end(), padded.begin() + 1);
    edges.clear();
    for (size_t at = 0; at < padded.size(); ++at) {
      if (starts_character(padded[at])) edges.push_back(at);
    }
    edges.push_back(padded.size());

    for (size_t n = settings_.min_characters; n <= settings_.characters; ++n) {
      // A boundary by itself is no term, or every text would have one that is known.
      const size_t margin = n == 1;
      for (size_t i = margin; i + n + margin < edges.size(); ++i) {
        document.append({&kCharactersSign, 1}, {&padded[edges[i]], edges[i + n] - edges[i]});
      }
    }
    if (places) places->resize(document.words(), Place((*places)[word]));
  }
  document.series_.assign({{tokens + 1, document.words() - (tokens + 1), 1}});
}

}  // namespace naively
