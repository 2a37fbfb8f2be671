#include "terms.hpp"

#include <numeric>

#include "matrix.hpp"
#include "parallel.hpp"

namespace naively {
namespace {

constexpr size_t kBytesInTask = 1 << 15, kTasksInRound = 96;
constexpr int32_t kUnknown = Vocabulary::kUnknown;

std::vector<size_t> cut_texts(Span<Text> texts) {
  return cut(texts.size, kBytesInTask, [&](size_t i) { return size_t{texts[i].units} + 16; });
}

// Python's strings are scattered in memory, which defeats the hardware prefetcher.
void prefetch_start(Text text) {
  const size_t size = std::min<size_t>(text.units, 1024);
  for (size_t at = 0; at < size; at += 64) prefetch(static_cast<const char*>(text.data) + at);
}

Strings whole_values(Span<Text> values) {
  Strings terms;
  Buffer<char> scratch;
  for (const Text value : values) terms.push_back(as_utf8(value, scratch));
  return terms;
}

// Finds the repeats among one document's ids, in time proportional to its length.
class Repeats {
 public:
  // Moves the first of each id to the front, and returns how many there are. If `times` is given,
  // it gets how often each came, and must start as zeros. Ids are below `limit`.
  size_t drop(int32_t* ids, size_t count, size_t limit, double* times = nullptr) {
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
      ids[kept] = id;
      kept += is_new;
    }
    return kept;
  }

 private:
  Buffer<int32_t> seen_;
  Buffer<uint32_t> places_;
};

// One thread's working memory, on cache lines of its own.
struct alignas(128) Reader {
  Document document;
  Repeats repeats;
  Buffer<int32_t> ids;

  // Appends the ids of the document's known terms to `known`, and gives the others to `unknown`.
  template <class Unknown>
  void read(const Tokenizer& tokenizer, Text text, const Vocabulary& vocabulary,
            Buffer<int32_t>& known, Unknown unknown) {
    tokenizer.split(text, document);
    for (const Document::Series series : document.series()) {
      const size_t count = series.count;
      const auto term = [this, series](size_t i) { return document.term(series, i); };
      int32_t* const found = extend(known, count);
      vocabulary.find(count, term, found);
      size_t kept = std::find(found, found + count, kUnknown) - found;
      for (size_t i = kept; i < count; ++i) {
        if (found[i] == kUnknown) {
          unknown(term(i));
        } else {
          found[kept++] = found[i];
        }
      }
      known.resize(known.size() - count + kept);
    }
  }
};

// Some documents on their way to being counted. Their terms are in two lists: those that the
// vocabulary had when they were read, and those that it gains afterwards.
struct alignas(128) Pending {
  struct Ends {
    size_t row, known_end, fresh_end;
  };
  std::vector<Ends> documents;
  Buffer<int32_t> known, fresh;
  Strings fresh_terms;

  void read(const Reading& reading, size_t first, size_t last, Labels labels,
            const Vocabulary& vocabulary, Reader& reader) {
    documents.clear();
    known.clear();
    fresh_terms.clear();
    for (size_t row = first; row < last; ++row) {
      if (labels.weight(row) == 0) continue;
      if (row + 1 < last) prefetch_start(reading.texts[row + 1]);
      const size_t start = known.size();
      reader.read(reading.tokenizer, reading.texts[row], vocabulary, known,
                  [this](std::string_view term) { fresh_terms.push_back(term); });
      if (reading.presence) {
        const size_t count = known.size() - start;
        known.resize(start + reader.repeats.drop(known.data() + start, count, vocabulary.size()));
      }
      documents.push_back({row, known.size(), fresh_terms.size()});
    }
  }

  void add_to(Counts& counts, Labels labels, bool presence, Repeats& repeats) {
    size_t known_start = 0, fresh_start = 0;
    for (const auto [row, known_end, fresh_end] : documents) {
      int32_t* const ids = fresh.data() + fresh_start;
      size_t count = fresh_end - fresh_start;
      if (presence) count = repeats.drop(ids, count, counts.size());
      const int32_t label = labels.classes[row];
      const double weight = labels.weight(row);
      counts.add_to_each({known.data() + known_start, known_end - known_start}, label, weight);
      counts.add_to_each({ids, count}, label, weight);
      known_start = known_end;
      fresh_start = fresh_end;
    }
  }
};

}  // namespace

void Terms::intern(const Strings& terms, Buffer<int32_t>& ids) {
  ids.resize(terms.size());
  vocabulary_.intern(terms, ids.data());
  while (size() < vocabulary_.size()) grow(size() + 1, group_of(vocabulary_.at(size())));
}

Buffer<int32_t> Terms::intern(Span<Text> values) {
  const Strings terms = whole_values(values);
  for (size_t i = 0; i < terms.size(); ++i) require(is_utf8(terms[i]), "a term is not UTF-8");
  // Whole values are mostly distinct, as when a model is loaded.
  vocabulary_.reserve(terms.size());
  Buffer<int32_t> ids;
  intern(terms, ids);
  return ids;
}

Buffer<int32_t> Terms::find(Span<Text> values) const {
  const Strings terms = whole_values(values);
  Buffer<int32_t> ids(terms.size());
  vocabulary_.find(terms.size(), [&](size_t i) { return terms[i]; }, ids.data());
  for (int32_t& id : ids) id = is_live(id) ? id : kUnknown;
  return ids;
}

// Works in rounds. All threads look terms up in the vocabulary, which is read-only, while one of
// them counts the round before. Between rounds, the new terms get their ids in document order.
// So there is one table, no lock on it, and nothing to merge.
void Terms::count_texts(const Reading& reading, Labels labels) {
  labels.check(reading.texts.size, classes());
  const std::vector<size_t> cuts = cut_texts(reading.texts);
  const size_t tasks = cuts.size() - 1;
  std::vector<Reader> readers(std::min(reading.threads, tasks));
  std::vector<Pending> current, previous;
  const auto count_previous = [&](Reader& reader) {
    for (Pending& each : previous) each.add_to(*this, labels, reading.presence, reader.repeats);
  };
  for (size_t first = 0; first < tasks; first += current.size(), current.swap(previous)) {
    // While the vocabulary is small most terms are new, and so the rounds are short.
    const size_t each = std::min(2 + vocabulary_.size() / 512, kTasksInRound);
    current.resize(std::min(tasks - first, each * readers.size()));
    parallel(1 + current.size(), readers.size(), [&](size_t task, size_t worker) {
      if (task == 0) return count_previous(readers[worker]);
      current[task - 1].read(reading, cuts[first + task - 1], cuts[first + task], labels,
                             vocabulary_, readers[worker]);
    });
    for (Pending& read : current) intern(read.fresh_terms, read.fresh);
  }
  if (tasks > 0) count_previous(readers[0]);
}

// Calls use(task, row, reader) with the ids of the document's live terms in reader.ids.
template <class Use>
void Terms::each_document(const Reading& reading, const std::vector<size_t>& cuts, Use use) const {
  const size_t live = std::accumulate(sizes().begin(), sizes().end(), size_t{0});
  std::vector<Reader> readers(std::min(reading.threads, cuts.size() - 1));
  parallel(cuts.size() - 1, readers.size(), [&](size_t task, size_t worker) {
    Reader& reader = readers[worker];
    Buffer<int32_t>& ids = reader.ids;
    for (size_t row = cuts[task]; row < cuts[task + 1]; ++row) {
      ids.clear();
      if (row + 1 < cuts[task + 1]) prefetch_start(reading.texts[row + 1]);
      reader.read(reading.tokenizer, reading.texts[row], vocabulary_, ids, [](std::string_view) {});
      if (live < vocabulary_.size()) {
        const auto is_dead = [this](int32_t id) { return !is_live(id); };
        ids.erase(std::remove_if(ids.begin(), ids.end(), is_dead), ids.end());
      }
      if (reading.presence) ids.resize(reader.repeats.drop(ids.data(), ids.size(), size()));
      use(task, row, reader);
    }
  });
}

Terms::Encoded Terms::encode(const Reading& reading) const {
  struct alignas(128) Part {
    Buffer<int32_t> ids;
    Buffer<double> times;
  };
  const std::vector<size_t> cuts = cut_texts(reading.texts);
  std::vector<Part> parts(cuts.size() - 1);
  Encoded out{{}, Buffer<double>(reading.texts.size)};
  Buffer<int64_t>& offsets = out.counts.offsets;
  offsets.resize(reading.texts.size + 1);
  each_document(reading, cuts, [&](size_t task, size_t row, Reader& reader) {
    Part& part = parts[task];
    size_t count = reader.ids.size();
    if (!reading.presence) {
      const size_t start = part.times.size();
      part.times.resize(start + std::min(count, size()), 0.0);
      count = reader.repeats.drop(reader.ids.data(), count, size(), part.times.data() + start);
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

Terms::Summed Terms::sum(const Reading& reading, Dense table) const {
  require(table.rows == size(), "the table must have a row for each term");
  const size_t rows = reading.texts.size;
  require(table.width == 0 || rows <= SIZE_MAX / table.width, "the sums are too many");
  Summed out{Buffer<double>(rows * table.width), Buffer<double>(rows), Buffer<double>(rows)};
  each_document(reading, cut_texts(reading.texts), [&](size_t, size_t row, Reader& reader) {
    sum_keys(view(reader.ids), table, out.sums.data() + row * table.width);
    out.known[row] = static_cast<double>(reader.ids.size());
    out.lengths[row] = static_cast<double>(reader.document.tokens());
  });
  return out;
}

}  // namespace naively
