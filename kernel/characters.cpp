// A document's character n-grams and pairs of stems, by the rules in docs/reference/tokens.md.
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
  if (settings_.pair_window > 0) form_pairs(document, places);
  document.series_.assign({{tokens + 1, document.words() - (tokens + 1), 1}});
}

void Tokenizer::form_pairs(Document& document, Places* places) const {
  const auto stem = [&](size_t word) {
    const std::string_view token = document.word(word);
    return token.substr(0, prefix_size(token, settings_.stem));
  };
  Buffer<char>& pair = document.lowered_;
  for (size_t word = 1; word <= document.tokens_; ++word) {
    const size_t last = std::min(word + settings_.pair_window, document.tokens_);
    for (size_t other = word + 1; other <= last; ++other) {
      std::string_view low = stem(word), high = stem(other);
      if (high < low) std::swap(low, high);
      pair.assign(low.size() + 1 + high.size(), ' ');
      std::copy(low.begin(), low.end(), pair.begin());
      std::copy(high.begin(), high.end(), pair.begin() + low.size() + 1);
      document.append({&kCharactersSign, 1}, {pair.data(), pair.size()});
      if (places) places->push_back({(*places)[word].start, (*places)[other].end});
    }
  }
}

}  // namespace naively
