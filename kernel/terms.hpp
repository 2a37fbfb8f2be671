// Counts whose keys are terms, and the passes over documents that fill and read them.
#pragma once

#include "counts.hpp"
#include "tokenizer.hpp"

namespace naively {

// How to read a batch of documents. With `presence`, a term counts once in a document.
struct Reading {
  const Tokenizer& tokenizer;
  Span<Text> texts;
  bool presence;
  size_t threads;
};

// A term whose counts are all zero is unknown to find, encode and sum. No result depends on the
// number of threads.
class Terms : public Counts {
 public:
  struct Encoded {
    SparseBuffers counts;  // each document's terms, in the order it first has them
    Buffer<double> lengths;
  };
  struct Summed {
    Buffer<double> sums, known, lengths;
  };

  using Counts::Counts;

  const Vocabulary& vocabulary() const { return vocabulary_; }
  Buffer<int32_t> sorted(Span<int32_t> ids) const { return vocabulary_.sorted(ids); }
  // In these two, each value is one whole term.
  Buffer<int32_t> intern(Span<Text> values);
  Buffer<int32_t> find(Span<Text> values) const;

  void count_texts(const Reading& reading, Labels labels);
  Encoded encode(const Reading& reading) const;
  // For each document, the sum of its terms' rows in the table.
  Summed sum(const Reading& reading, Dense table) const;

 private:
  void intern(const Strings& terms, Buffer<int32_t>& ids);
  template <class Use>
  void each_document(const Reading& reading, const std::vector<size_t>& cuts, Use use) const;

  Vocabulary vocabulary_;
};

}  // namespace naively
