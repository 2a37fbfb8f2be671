// An array that grows without being copied, where the system can do that.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "memory.hpp"

namespace naively {

// A vector that doubles touches three times its final size, and fresh pages cost more than all that
// is then written to them. Linux can move a large block's pages instead. New elements are unset.
template <class T>
class Growing {
 public:
  Growing() = default;
  Growing(Growing&& other) noexcept { *this = std::move(other); }
  Growing& operator=(Growing&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Growing() {
#ifdef __linux__
    if (bytes_ >= kHugePage) {
      munmap(data_, bytes_);
      return;
    }
#endif
    std::free(data_);
  }

  size_t size() const { return size_; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }

  void resize(size_t size) {
    if (size > bytes_ / sizeof(T)) reallocate(size);
    size_ = size;
  }
  void push_back(T value) {
    resize(size_ + 1);
    data_[size_ - 1] = value;
  }

 private:
  static constexpr size_t kHugePage = BufferAllocator<T>::kHugePage;

  void reallocate(size_t size) {
    if (size > SIZE_MAX / 4 / sizeof(T)) throw std::bad_alloc();
    size_t bytes = std::max<size_t>(bytes_, 64);
    while (bytes < size * sizeof(T)) bytes *= 2;
    void* const moved = moved_to(bytes);
    if (!moved) throw std::bad_alloc();
    data_ = static_cast<T*>(moved);
    bytes_ = bytes;
  }

  void* moved_to(size_t bytes) {
#ifdef __linux__
    if (bytes >= kHugePage) {
      void* const block = bytes_ >= kHugePage ? mremap(data_, bytes_, bytes, MREMAP_MAYMOVE)
                                              : mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                                     MAP_PRIVATE | MAP_ANON, -1, 0);
      if (block == MAP_FAILED) return nullptr;
      madvise(block, bytes, MADV_HUGEPAGE);
      if (data_ && bytes_ < kHugePage) {
        std::memcpy(block, data_, size_ * sizeof(T));
        std::free(data_);
      }
      return block;
    }
#endif
    return std::realloc(data_, bytes);
  }

  T* data_ = nullptr;
  size_t size_ = 0, bytes_ = 0;
};

}  // namespace naively
