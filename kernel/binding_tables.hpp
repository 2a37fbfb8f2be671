// What the Python classes for tables of counts have in common.
#pragma once

#include <nanobind/stl/pair.h>

#include <mutex>
#include <shared_mutex>

#include "arguments.hpp"

namespace naively::python {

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
  template <class... Arguments>
  explicit Shared(Arguments... arguments) : tally_(std::move(arguments)...) {}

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

inline size_t thread_count(int threads) {
  require(threads >= 1, "threads must be at least 1");
  return threads;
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

// The methods that all tables of counts have in common.
template <class Tally>
nb::class_<Shared<Tally>> bind_table(nb::module_& module, const char* name) {
  using Self = Shared<Tally>;
  return nb::class_<Self>(module, name)
      .def("__len__", property<Tally>(&Tally::size))
      .def("classes", property<Tally>(&Tally::classes))
      .def("nonzeros", property<Tally>(&Tally::nonzeros))
      .def("sizes", [](const Self& self) { return to_numpy(property<Tally>(&Tally::sizes)(self)); })
      .def("totals",
           [](const Self& self) { return to_numpy(property<Tally>(&Tally::totals)(self)); })
      .def("rows", by_keys<Tally>(&Tally::rows))
      .def("dense", by_keys<Tally>(&Tally::dense))
      .def("key_totals", by_keys<Tally>(&Tally::key_totals))
      .def("add", change<Tally>(&Tally::add))
      .def("subtract", change<Tally>(&Tally::subtract))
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

void bind_terms(nb::module_& module);

}  // namespace naively::python
