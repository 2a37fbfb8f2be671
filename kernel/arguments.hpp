// Python objects as the kernel's views, and the kernel's buffers as NumPy arrays.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include <memory>

#include "sparse.hpp"
#include "unicode.hpp"

namespace naively::python {

namespace nb = nanobind;

template <class T, int kDimensions = 1>
using Array = nb::ndarray<const T, nb::ndim<kDimensions>, nb::c_contig, nb::device::cpu>;
using Ids = Array<int32_t>;
using Weights = std::optional<Array<double>>;
using Matrix = Array<double, 2>;
// Offsets, indices, values and width.
using SparseParts =
    std::tuple<Array<int64_t>, Ids, std::variant<Array<double>, Array<int64_t>>, int32_t>;

template <class T, class... Layout>
Span<T> span(const nb::ndarray<const T, Layout...>& array) {
  require(array.size() == 0 || reinterpret_cast<uintptr_t>(array.data()) % alignof(T) == 0,
          "an array is not aligned");
  return {array.data(), array.size()};
}

inline Dense matrix_of(const Matrix& matrix) {
  return {span(matrix).data, matrix.shape(0), matrix.shape(1)};
}

inline Sparse matrix_of(const SparseParts& parts) {
  const auto& [offsets, indices, values, width] = parts;
  const auto* doubles = std::get_if<0>(&values);
  const auto* wholes = std::get_if<1>(&values);
  const size_t size = doubles ? doubles->size() : wholes->size();
  require(offsets.size() > 0 && indices.size() == size && width >= 0,
          "the parts of a sparse matrix do not fit together");
  const Sparse::Values stored{doubles ? span(*doubles).data : nullptr,
                              wholes ? span(*wholes).data : nullptr};
  return {span(offsets), span(indices), stored, static_cast<size_t>(width)};
}

inline Labels labels_of(const Ids& labels, const Weights& weights) {
  require(!weights || weights->size() == labels.size(), "there must be one weight for each row");
  return {span(labels), weights ? span(*weights).data : nullptr};
}

inline Text text_of(const void* data, size_t units, Text::Encoding encoding) {
  require(units <= UINT32_MAX, "a text is longer than 4 GB");
  return {data, static_cast<uint32_t>(units), encoding};
}

inline Text text_of(nb::handle string) {
  if (string.is_none()) return text_of("", 0, Text::kUtf8);
  PyObject* text = string.ptr();
  if (!PyUnicode_Check(text)) throw nb::type_error("a text must be a str or None");
  // Asking for the length first makes Python 3.11 settle the string's layout.
  const Py_ssize_t length = PyUnicode_GetLength(text);
  if (length < 0) throw nb::python_error();
  const auto width = static_cast<Text::Encoding>(PyUnicode_KIND(text));
  return text_of(PyUnicode_DATA(text), length, PyUnicode_IS_ASCII(text) ? Text::kUtf8 : width);
}

// Strings that are read in place, and stay alive while this does.
class Texts {
 public:
  // A list of str and None, or Arrow's layout: offsets, bytes, and which strings are not null.
  explicit Texts(nb::handle strings) {
    if (nb::isinstance<nb::list>(strings)) {
      read_list(strings);
    } else {
      read_arrow(strings);
    }
  }

  Span<Text> all() const { return view(texts_); }

 private:
  void read_list(nb::handle strings) {
    // A tuple, because another thread may change the list once the GIL is released.
    items_ = nb::tuple(strings);
    texts_.reserve(items_.size());
    for (const nb::handle item : items_) texts_.push_back(text_of(item));
  }

  void read_arrow(nb::handle strings) {
    using Parts = std::tuple<Array<int64_t>, Array<uint8_t>, std::optional<Array<uint8_t>>>;
    const auto [offset_array, bytes, valid] = nb::cast<Parts>(strings);
    const Span<int64_t> offsets = span(offset_array);
    require(offsets.size > 0 && (!valid || valid->size() == offsets.size - 1),
            "the parts of a string array do not fit together");
    bytes_ = bytes;
    texts_.reserve(offsets.size - 1);
    for (size_t i = 0; i + 1 < offsets.size; ++i) {
      const int64_t start = offsets[i], end = offsets[i + 1];
      require(0 <= start && start <= end && static_cast<size_t>(end) <= bytes.size(),
              "the offsets of a string array are out of order or out of range");
      const bool is_null = valid && !valid->data()[i];
      texts_.push_back(text_of(bytes.data() + start, is_null ? 0 : end - start, Text::kUtf8));
    }
  }

  nb::tuple items_;
  Array<uint8_t> bytes_;
  Buffer<Text> texts_;
};

// A flat array that takes over the buffer.
template <class T>
nb::object to_numpy(Buffer<T>&& buffer) {
  auto owned = std::make_unique<Buffer<T>>(std::move(buffer));
  const nb::capsule owner(owned.get(), [](void* p) noexcept { delete static_cast<Buffer<T>*>(p); });
  Buffer<T>& kept = *owned.release();
  return nb::ndarray<nb::numpy, T>(kept.data(), {kept.size()}, owner).cast();
}

inline nb::tuple to_numpy(SparseBuffers&& rows) {
  return nb::make_tuple(to_numpy(std::move(rows.offsets)), to_numpy(std::move(rows.indices)),
                        to_numpy(std::move(rows.values)));
}

}  // namespace naively::python
