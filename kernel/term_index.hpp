// Terms and their counts, read in place from a model file.
#pragma once

#include "index_layout.hpp"
#include "pages.hpp"

namespace naively {

// A term that was looked up: its id, and its row in a table that has one for each pattern.
struct Found {
  int32_t id, row;

  operator int32_t() const { return id; }
};

// An immutable hash table. A *pattern* is a group with a row of counts. Most terms are rare, and so
// share their pattern with many others. Every offset in the file is checked as it is used.
class TermIndex {
 public:
  struct Term {
    std::string_view text;  // padded as in Strings
    int32_t pattern;
  };

  TermIndex(std::shared_ptr<const Pages> pages, size_t classes);

  const Pages& pages() const { return *pages_; }
  size_t size() const { return header_.terms; }
  size_t patterns() const { return header_.patterns; }
  size_t buckets() const { return header_.buckets; }
  // An empty table that reports this index's sizes and totals as its own.
  void lend_totals(Counts& counts) const;

  // An id of -1 is a term that is not here.
  void find(Span<std::string_view> terms, Found* found) const;
  // The term with an id. `bucket` is where to start the search, and is left at the term's own.
  Term term(size_t id, size_t& bucket) const;
  // Appends a bucket's terms, which have consecutive ids.
  void terms_of(size_t bucket, Buffer<Term>& terms) const;

  uint8_t group(size_t pattern) const;
  // Appends a pattern's classes and counts to the row that is open.
  void counts(size_t pattern, SparseBuffers& rows) const;

 private:
  // One bucket: the tags of its terms, their lengths, their patterns and their texts.
  struct Record {
    const uint8_t* bytes;
    uint32_t size, first, terms;
  };

  template <class T>
  T read(size_t offset) const {
    T value;
    std::memcpy(&value, pages_->at(offset, sizeof value), sizeof value);
    return value;
  }
  size_t directory_at(size_t bucket) const {
    return sections_.directory + bucket * sizeof(layout::Bucket);
  }
  Record record(const uint8_t* entry) const;
  int32_t pattern_in(const Record& record, size_t i) const;
  std::string_view next_text(const Record& record, size_t i, size_t& start) const;
  Term term_in(const Record& record, size_t i) const;
  Found search(const Record& record, uint8_t tag, std::string_view term) const;
  Span<uint8_t> pattern(size_t number) const;

  std::shared_ptr<const Pages> pages_;
  size_t classes_;
  layout::Header header_;
  layout::Sections sections_;
  size_t pattern_width_;
};

}  // namespace naively
