#include "terms.hpp"

#include "documents.hpp"

namespace naively {
namespace {

constexpr size_t kTasksInRound = 96, kFewNewTerms = 16, kValuesAtOnce = 4096;

// The vocabulary without the terms whose counts are all zero.
struct LiveTerms {
  using Hit = int32_t;
  const Terms& terms;
  bool all_live = std::accumulate(terms.sizes().begin(), terms.sizes().end(), size_t{0}) == size();

  size_t size() const { return terms.size(); }
  template <class Term>
  void find(size_t count, Term term, int32_t* ids) const {
    terms.vocabulary().find(count, term, ids);
    if (all_live) return;
    for (size_t i = 0; i < count; ++i) ids[i] = terms.is_live(ids[i]) ? ids[i] : kUnknown;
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
            const Vocabulary& vocabulary, Reader<int32_t>& reader) {
    documents.clear();
    known.clear();
    fresh_terms.clear();
    for (size_t row = first; row < last; ++row) {
      if (labels.weight(row) == 0) continue;
      if (row + 1 < last) prefetch_start(reading.texts[row + 1]);
      const size_t start = known.size();
      reader.read(reading.tokenizer, reading.texts[row], vocabulary, known,
                  [this](std::string_view term) { fresh_terms.push_padded(term); });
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

Strings whole_values(Span<Text> values) {
  Strings terms;
  Buffer<char> scratch;
  for (const Text value : values) terms.push_back(as_utf8(value, scratch));
  return terms;
}

Strings checked_terms(Span<Text> values) {
  Strings terms = whole_values(values);
  for (size_t i = 0; i < terms.size(); ++i) require(is_utf8(terms[i]), "a term is not UTF-8");
  return terms;
}

Buffer<int32_t> Terms::pattern_keys() const {
  Buffer<int32_t> ids(size());
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

Strings Terms::spell(Span<int32_t> ids) const {
  Strings terms;
  for (const int32_t id : ids) terms.push_padded(vocabulary_.at(id));
  return terms;
}

void Terms::intern(const Strings& terms, Buffer<int32_t>& ids) {
  ids.resize(terms.size());
  vocabulary_.intern(terms, ids.data());
  add_new_keys();
}

void Terms::add_new_keys() {
  Buffer<uint8_t> groups(vocabulary_.size() - size());
  for (size_t i = 0; i < groups.size(); ++i) groups[i] = group_of(vocabulary_.at(size() + i));
  add_keys(view(groups));
}

Buffer<int32_t> Terms::intern(Span<Text> values) {
  // Whole values are mostly distinct, as when a model is loaded.
  vocabulary_.reserve(values.size);
  Buffer<int32_t> ids(values.size), some;
  for (size_t first = 0; first < values.size; first += kValuesAtOnce) {
    intern(checked_terms({&values[first], std::min(kValuesAtOnce, values.size - first)}), some);
    std::copy(some.begin(), some.end(), &ids[first]);
  }
  return ids;
}

Buffer<int32_t> Terms::find(Span<Text> values) const {
  const Strings terms = whole_values(values);
  Buffer<int32_t> ids(terms.size());
  LiveTerms{*this}.find(terms.size(), [&](size_t i) { return terms[i]; }, ids.data());
  return ids;
}

// Works in rounds. All threads look terms up in the vocabulary, which is read-only. Then one gives
// the new terms their ids, in document order, while another counts the round before. So there is
// one table, no lock on it, and nothing to merge.
void Terms::count_texts(const Reading& reading, Labels labels) {
  labels.check(reading.texts.size, classes());
  const std::vector<size_t> cuts = cut_texts(reading.texts);
  const size_t tasks = cuts.size() - 1;
  std::vector<Reader<int32_t>> readers(std::min(reading.threads, tasks));
  std::vector<Pending> current, previous;
  const auto count_previous = [&](Reader<int32_t>& reader) {
    for (Pending& each : previous) each.add_to(*this, labels, reading.presence, reader.repeats);
  };
  for (size_t first = 0; first < tasks; first += current.size(), current.swap(previous)) {
    // While the vocabulary is small most terms are new, and so the rounds are short.
    const size_t each = std::min(2 + vocabulary_.size() / 512, kTasksInRound);
    current.resize(std::min(tasks - first, each * readers.size()));
    // With few new terms, the counting is better done beside the reading.
    size_t fresh = 0, known = 0;
    for (const Pending& read : previous) {
      fresh += read.fresh.size();
      known += read.known.size();
    }
    const bool count_first = kFewNewTerms * fresh <= known;
    parallel(1 + current.size(), readers.size(), [&](size_t task, size_t worker) {
      if (task > 0) {
        current[task - 1].read(reading, cuts[first + task - 1], cuts[first + task], labels,
                               vocabulary_, readers[worker]);
      } else {
        add_new_keys();
        if (count_first) count_previous(readers[worker]);
      }
    });
    parallel(count_first ? 1 : 2, readers.size(), [&](size_t task, size_t worker) {
      if (task == 1) return count_previous(readers[worker]);
      for (Pending& read : current) {
        read.fresh.resize(read.fresh_terms.size());
        vocabulary_.intern(read.fresh_terms, read.fresh.data());
      }
    });
  }
  add_new_keys();
  if (tasks > 0) count_previous(readers[0]);
}

Encoded Terms::encode(const Reading& reading) const {
  return encode_documents(reading, LiveTerms{*this});
}

Summed Terms::sum(const Reading& reading, Dense table) const {
  require(table.rows == size(), "the table must have a row for each term");
  return sum_documents(reading, LiveTerms{*this}, table);
}

}  // namespace naively
