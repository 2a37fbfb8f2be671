// The module naively._kernel. Its signatures are in src/naively/_kernel.pyi.
#include <nanobind/stl/pair.h>

#include <mutex>
#include <shared_mutex>

#include "arguments.hpp"
#include "matrix.hpp"
#include "moments.hpp"
#include "terms.hpp"

namespace naively::python {
namespace {

using namespace nb::literals;

template <class Work>
auto without_gil(Work work) {
  nb::gil_scoped_release released;
  return work();
}

// Python threads share a tally, and work on it without the GIL: many may read, or one may write.
template <class Tally>
class Shared {
 public:
  explicit Shared(size_t classes) : tally_(classes) {}

  template <class Work>
  auto read(Work work) const {
    return without_gil([&] {
      const std::shared_lock lock(mutex_);
      return work(tally_);
    });
  }
  template <class Work>
  auto write(Work work) {
    return without_gil([&] {
      const std::unique_lock lock(mutex_);
      return work(tally_);
    });
  }

 private:
  Tally tally_;
  mutable std::shared_mutex mutex_;
};

size_t thread_count(int threads) {
  require(threads >= 1, "threads must be at least 1");
  return threads;
}

// Every term of the text, as a string or as (start, end, term).
template <bool kWithPlaces>
nb::list list_terms(const Tokenizer& tokenizer, const nb::str& string) {
  const Text text = text_of(string);
  Document document;
  Tokenizer::Places places;
  if (kWithPlaces) {
    places = tokenizer.locate(text, document);
  } else {
    tokenizer.split(text, document);
  }
  nb::list found;
  for (const Document::Series series : document.series()) {
    for (size_t i = 0, word = series.first; i < series.count; ++i, ++word) {
      const std::string_view bytes = document.term(series, i);
      const nb::str term(bytes.data(), bytes.size());
      if (kWithPlaces) {
        found.append(nb::make_tuple(places[word].start, places[word + series.words - 1].end, term));
      } else {
        found.append(term);
      }
    }
  }
  return found;
}

void bind_tokenizer(nb::module_& module) {
  module.attr("MAX_NGRAMS") = kMaxNgrams;
  module.attr("OPENING_GROUP") = kOpeningGroup;
  module.attr("STEM_GROUP") = kStemGroup;
  module.attr("START_MARKER") = kStartMarker;
  module.attr("END_MARKER") = kEndMarker;
  module.attr("CHARACTERS_SIGN") = nb::str(&kCharactersSign, 1);
  nb::class_<Tokenizer>(module, "Tokenizer")
      .def("__init__",
           [](Tokenizer* self, size_t ngrams, const nb::list& stop_words, bool punctuation,
              bool markers, size_t opening, size_t stem, bool fold_variants, bool unaccented,
              size_t characters, size_t min_characters) {
             new (self) Tokenizer({ngrams, punctuation, markers, opening, stem, fold_variants,
                                   unaccented, characters, min_characters},
                                  Texts(stop_words).all());
           })
      .def("terms", &list_terms<false>)
      .def("spans", &list_terms<true>);
}

// A method that takes keys and gives an array, or three.
template <class Tally, class Method>
auto by_keys(Method method) {
  return [method](const Shared<Tally>& self, const Ids& keys) {
    return to_numpy(self.read([&](const Tally& tally) { return (tally.*method)(span(keys)); }));
  };
}

template <class Tally, class Method>
auto property(Method method) {
  return [method](const Shared<Tally>& self) {
    return self.read([&](const Tally& tally) { return (tally.*method)(); });
  };
}

template <class Tally, class Method>
auto change(Method method) {
  return [method](Shared<Tally>& self, const Ids& keys, const SparseParts& amounts) {
    self.write([&](Tally& tally) { (tally.*method)(span(keys), matrix_of(amounts)); });
  };
}

// The methods that Counts and Terms have in common.
template <class Tally>
nb::class_<Shared<Tally>> bind_table(nb::module_& module, const char* name) {
  using Self = Shared<Tally>;
  return nb::class_<Self>(module, name)
      .def(nb::init<size_t>())
      .def("__len__", property<Tally>(&Counts::size))
      .def("classes", property<Tally>(&Counts::classes))
      .def("nonzeros", property<Tally>(&Counts::nonzeros))
      .def("sizes",
           [](const Self& self) { return to_numpy(property<Tally>(&Counts::sizes)(self)); })
      .def("totals",
           [](const Self& self) { return to_numpy(property<Tally>(&Counts::totals)(self)); })
      .def("rows", by_keys<Tally>(&Counts::rows))
      .def("dense", by_keys<Tally>(&Counts::dense))
      .def("key_totals", by_keys<Tally>(&Counts::key_totals))
      .def("add", change<Tally>(&Counts::add))
      .def("subtract", change<Tally>(&Counts::subtract))
      .def("shortfall",
           [](const Self& self, const Ids& keys, const SparseParts& amounts) {
             return self.read([&](const Tally& tally) {
               return tally.shortfall(span(keys), matrix_of(amounts));
             });
           })
      .def("move_classes",
           [](Self& self, const Ids& positions, size_t classes) {
             self.write([&](Tally& tally) { tally.move_classes(span(positions), classes); });
           })
      .def(
          "count",
          [](Self& self, const Ids& keys, const Ids& labels, const Weights& weights) {
            self.write([&](Tally& tally) { tally.count(span(keys), labels_of(labels, weights)); });
          },
          "keys"_a, "labels"_a, "weights"_a.none());
}

template <class Parts>
void count_parts(Shared<Counts>& self, const Parts& matrix, const Ids& labels,
                 const Weights& weights, bool presence, int threads) {
  self.write([&](Counts& counts) {
    count_matrix(counts, matrix_of(matrix), labels_of(labels, weights), presence,
                 thread_count(threads));
  });
}

template <class Parts>
nb::object sum_parts(const SparseParts& matrix, const Parts& table, int threads) {
  return to_numpy(without_gil(
      [&] { return sum_rows(matrix_of(matrix), matrix_of(table), thread_count(threads)); }));
}

void bind_counts(nb::module_& module) {
  bind_table<Counts>(module, "Counts")
      .def("count_sparse", &count_parts<SparseParts>, "matrix"_a, "labels"_a, "weights"_a.none(),
           "presence"_a, "threads"_a)
      .def("count_dense", &count_parts<Matrix>, "matrix"_a, "labels"_a, "weights"_a.none(),
           "presence"_a, "threads"_a);
  module.def("has_repeats", [](const SparseParts& matrix) {
    return without_gil([&] { return has_repeats(matrix_of(matrix)); });
  });
  module.def("sum_sparse_rows", &sum_parts<SparseParts>);
  module.def("sum_dense_rows", &sum_parts<Matrix>);
}

// The terms as (offsets, concatenated bytes).
nb::tuple spell(const Shared<Terms>& self, const Ids& ids) {
  Buffer<int64_t> offsets{0};
  Buffer<uint8_t> bytes;
  self.read([&](const Terms& terms) {
    for (const int32_t id : span(ids)) {
      const std::string_view term = terms.vocabulary().at(id);
      std::copy(term.begin(), term.end(), extend(bytes, term.size()));
      offsets.push_back(bytes.size());
    }
  });
  return nb::make_tuple(to_numpy(std::move(offsets)), to_numpy(std::move(bytes)));
}

void bind_terms(nb::module_& module) {
  using Self = Shared<Terms>;
  bind_table<Terms>(module, "Terms")
      .def("spell", &spell)
      .def("groups", by_keys<Terms>(&Counts::groups))
      .def("sorted", by_keys<Terms>(&Terms::sorted))
      .def("intern",
           [](Self& self, nb::handle strings) {
             const Texts values(strings);
             return to_numpy(self.write([&](Terms& terms) { return terms.intern(values.all()); }));
           })
      .def("find",
           [](const Self& self, nb::handle strings) {
             const Texts values(strings);
             return to_numpy(
                 self.read([&](const Terms& terms) { return terms.find(values.all()); }));
           })
      .def(
          "count_texts",
          [](Self& self, const Tokenizer& tokenizer, nb::handle strings, const Ids& labels,
             const Weights& weights, bool presence, int threads) {
            const Texts texts(strings);
            const Reading reading{tokenizer, texts.all(), presence, thread_count(threads)};
            self.write(
                [&](Terms& terms) { terms.count_texts(reading, labels_of(labels, weights)); });
          },
          "tokenizer"_a, "texts"_a, "labels"_a, "weights"_a.none(), "presence"_a, "threads"_a)
      .def("encode",
           [](const Self& self, const Tokenizer& tokenizer, nb::handle strings, bool presence,
              int threads) {
             const Texts texts(strings);
             const Reading reading{tokenizer, texts.all(), presence, thread_count(threads)};
             auto out = self.read([&](const Terms& terms) { return terms.encode(reading); });
             return nb::make_tuple(to_numpy(std::move(out.counts)),
                                   to_numpy(std::move(out.lengths)));
           })
      .def("sum", [](const Self& self, const Tokenizer& tokenizer, nb::handle strings,
                     const Matrix& table, bool presence, int threads) {
        const Texts texts(strings);
        const Reading reading{tokenizer, texts.all(), presence, thread_count(threads)};
        auto out =
            self.read([&](const Terms& terms) { return terms.sum(reading, matrix_of(table)); });
        return nb::make_tuple(to_numpy(std::move(out.sums)), to_numpy(std::move(out.known)),
                              to_numpy(std::move(out.lengths)));
      });
}

nb::tuple moments(const Array<double>& values, const Ids& labels, const Weights& weights,
                  size_t classes) {
  const Moments out =
      without_gil([&] { return sum_moments(span(values), labels_of(labels, weights), classes); });
  return nb::make_tuple(out.exponent, out.words * 8,
                        nb::bytes(out.sums.data(), out.sums.size() * 8));
}

}  // namespace
}  // namespace naively::python

NB_MODULE(_kernel, module) {
  using namespace naively::python;
  // Tokenizers are cached for the life of the process, which is not a leak.
  nb::set_leak_warnings(false);
  bind_tokenizer(module);
  bind_counts(module);
  bind_terms(module);
  module.def("sum_moments", &moments, "values"_a, "labels"_a, "weights"_a.none(), "classes"_a);
}
