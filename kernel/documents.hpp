// Reading documents against a dictionary of terms.
//
// A dictionary has `size()`, which is above every id, and `find(count, term, hits)`, which looks up
// term(0) to term(count - 1). Its `Hit` converts to the term's id, or to kUnknown.
#pragma once

#include <numeric>
#include <type_traits>

#include "matrix.hpp"
#include "parallel.hpp"
#include "terms.hpp"

namespace naively {

constexpr size_t kBytesInTask = 1 << 15;
constexpr int32_t kUnknown = Vocabulary::kUnknown;

inline std::vector<size_t> cut_texts(Span<Text> texts) {
  return cut(texts.size, kBytesInTask, [&](size_t i) { return size_t{texts[i].units} + 16; });
}

// Python's strings are scattered in memory, which defeats the hardware prefetcher.
inline void prefetch_start(Text text) {
  const size_t size = std::min<size_t>(text.units, 1024);
  for (size_t at = 0; at < size; at += 64) prefetch(static_cast<const char*>(text.data) + at);
}

// Finds the repeats among one document's ids, in time proportional to its length.
class Repeats {
 public:
  // Moves the first of each id to the front, and returns how many there are. If `times` is given,
  // it gets how often each came, and must start as zeros. Ids are below `limit`.
  template <class Hit>
  size_t drop(Hit* ids, size_t count, size_t limit, double* times = nullptr) {
    unsigned bits = 4;
    while (bits < 32 && (size_t{1} << bits) < 8 * std::min(count, limit)) ++bits;
    seen_.resize(size_t{1} << bits);
    std::fill(seen_.begin(), seen_.end(), kUnknown);
    if (times) places_.resize(seen_.size());
    int32_t* const seen = seen_.data();
    const size_t mask = seen_.size() - 1;
    size_t kept = 0;
    for (size_t i = 0; i < count; ++i) {
      const int32_t id = ids[i];
      size_t at = id * uint64_t{0x9E3779B97F4A7C15} >> (64 - bits);
      // One test for "another id is here": whether an id is new cannot be predicted.
      while (std::min<uint32_t>(seen[at] ^ id, ~seen[at]) != 0) at = (at + 1) & mask;
      const bool is_new = seen[at] == kUnknown;
      seen[at] = id;
      if (times) {
        if (is_new) places_[at] = static_cast<uint32_t>(kept);
        ++times[places_[at]];
      }
      ids[kept] = ids[i];
      kept += is_new;
    }
    return kept;
  }

 private:
  Buffer<int32_t> seen_;
  Buffer<uint32_t> places_;
};

// One thread's working memory, on cache lines of its own.
template <class Hit>
struct alignas(128) Reader {
  Document document;
  Repeats repeats;
  Buffer<Hit> ids;
  Buffer<int32_t> rows;

  // Appends the ids of the document's known terms to `known`, and gives the others to `unknown`.
  template <class Dictionary, class Unknown>
  void read(const Tokenizer& tokenizer, Text text, const Dictionary& dictionary, Buffer<Hit>& known,
            Unknown unknown) {
    tokenizer.split(text, document);
    for (const Document::Series series : document.series()) {
      const size_t count = series.count;
      const auto term = [this, series](size_t i) { return document.term(series, i); };
      Hit* const found = extend(known, count);
      dictionary.find(count, term, found);
      size_t kept = std::find(found, found + count, kUnknown) - found;
      for (size_t i = kept; i < count; ++i) {
        const Hit hit = found[i];
        if (hit == kUnknown) unknown(term(i));
        found[kept] = hit;
        kept += hit != kUnknown;
      }
      known.resize(known.size() - count + kept);
    }
  }
};

// Calls use(task, row, reader) with the document's known terms in reader.ids.
template <class Dictionary, class Use>
void each_document(const Reading& reading, const Dictionary& dictionary,
                   const std::vector<size_t>& cuts, Use use) {
  std::vector<Reader<typename Dictionary::Hit>> readers(std::min(reading.threads, cuts.size() - 1));
  parallel(cuts.size() - 1, readers.size(), [&](size_t task, size_t worker) {
    auto& reader = readers[worker];
    auto& ids = reader.ids;
    for (size_t row = cuts[task]; row < cuts[task + 1]; ++row) {
      ids.clear();
      if (row + 1 < cuts[task + 1]) prefetch_start(reading.texts[row + 1]);
      reader.read(reading.tokenizer, reading.texts[row], dictionary, ids, [](std::string_view) {});
      if (reading.presence) {
        ids.resize(reader.repeats.drop(ids.data(), ids.size(), dictionary.size()));
      }
      use(task, row, reader);
    }
  });
}

template <class Dictionary>
Encoded encode_documents(const Reading& reading, const Dictionary& dictionary) {
  struct alignas(128) Part {
    Buffer<int32_t> ids;
    Buffer<double> times;
  };
  const std::vector<size_t> cuts = cut_texts(reading.texts);
  const size_t limit = dictionary.size();
  std::vector<Part> parts(cuts.size() - 1);
  Encoded out{{}, Buffer<double>(reading.texts.size)};
  Buffer<int64_t>& offsets = out.counts.offsets;
  offsets.resize(reading.texts.size + 1);
  each_document(reading, dictionary, cuts, [&](size_t task, size_t row, auto& reader) {
    Part& part = parts[task];
    size_t count = reader.ids.size();
    if (!reading.presence) {
      const size_t start = part.times.size();
      part.times.resize(start + std::min(count, limit), 0.0);
      count = reader.repeats.drop(reader.ids.data(), count, limit, part.times.data() + start);
      part.times.resize(start + count);
    }
    std::copy_n(reader.ids.data(), count, extend(part.ids, count));
    offsets[row + 1] = count;
    out.lengths[row] = static_cast<double>(reader.document.tokens());
  });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  out.counts.indices.resize(offsets.back());
  out.counts.values.resize(offsets.back());
  parallel(parts.size(), reading.threads, [&](size_t task, size_t) {
    const Part part = std::move(parts[task]);
    const int64_t start = offsets[cuts[task]];
    std::copy(part.ids.begin(), part.ids.end(), out.counts.indices.data() + start);
    std::copy(part.times.begin(), part.times.end(), out.counts.values.data() + start);
    if (reading.presence) std::fill_n(out.counts.values.data() + start, part.ids.size(), 1.0);
  });
  return out;
}

// A hit that is more than an id names its own row of the table.
template <class Dictionary>
Summed sum_documents(const Reading& reading, const Dictionary& dictionary, Dense table) {
  const size_t rows = reading.texts.size;
  require(table.width == 0 || rows <= SIZE_MAX / table.width, "the sums are too many");
  Summed out{Buffer<double>(rows * table.width), Buffer<double>(rows), Buffer<double>(rows)};
  const auto sum = [&](size_t, size_t row, auto& reader) {
    double* const sums = out.sums.data() + row * table.width;
    if constexpr (std::is_integral_v<typename Dictionary::Hit>) {
      sum_keys(view(reader.ids), table, sums);
    } else {
      reader.rows.resize(reader.ids.size());
      for (size_t i = 0; i < reader.ids.size(); ++i) reader.rows[i] = reader.ids[i].row;
      sum_keys(view(reader.rows), table, sums);
    }
    out.known[row] = static_cast<double>(reader.ids.size());
    out.lengths[row] = static_cast<double>(reader.document.tokens());
  };
  each_document(reading, dictionary, cut_texts(reading.texts), sum);
  return out;
}

}  // namespace naively
