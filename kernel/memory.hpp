// Views of the caller's arrays, and buffers of our own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <stdexcept>
#include <utility>
#include <vector>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace naively {

// Python sees a failure as a ValueError.
inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

template <class T>
struct Span {
  const T* data = nullptr;
  size_t size = 0;

  const T& operator[](size_t i) const { return data[i]; }
  const T* begin() const { return data; }
  const T* end() const { return data + size; }
};

// Leaves new elements unset, and asks for huge pages as NumPy does: page faults and TLB misses
// otherwise take most of the time that a large hash table needs.
template <class T>
struct BufferAllocator {
  using value_type = T;
  static constexpr size_t kHugePage = size_t{2} << 20;

  BufferAllocator() = default;
  template <class U>
  BufferAllocator(const BufferAllocator<U>&) {}

  T* allocate(size_t count) {
    const size_t bytes = count * sizeof(T);
    if (bytes < kHugePage) return static_cast<T*>(::operator new(bytes));
    void* memory = ::operator new(bytes, std::align_val_t{kHugePage});
#ifdef __linux__
    madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return static_cast<T*>(memory);
  }
  void deallocate(T* memory, size_t count) {
    if (count * sizeof(T) < kHugePage) return ::operator delete(memory);
    ::operator delete(memory, std::align_val_t{kHugePage});
  }
  template <class U>
  void construct(U* place) {
    new (place) U;
  }
  bool operator==(const BufferAllocator&) const { return true; }
  bool operator!=(const BufferAllocator&) const { return false; }
};

template <class T>
using Buffer = std::vector<T, BufferAllocator<T>>;

template <class T>
Span<T> view(const Buffer<T>& buffer) {
  return {buffer.data(), buffer.size()};
}

// Lengthens the buffer, and returns the first of the new, unset elements.
template <class T>
T* extend(Buffer<T>& buffer, size_t count) {
  buffer.resize(buffer.size() + count);
  return buffer.data() + buffer.size() - count;
}

}  // namespace naively
