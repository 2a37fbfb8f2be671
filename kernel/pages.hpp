// Part of a file, read into memory a page at a time as it is needed, and checked as it is read.
//
// The operating system's own mapping is not used. With it, a file that is overwritten or cut short
// while open changes under the reader or kills the process, and Windows cannot replace the file.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "memory.hpp"

namespace naively {

// Python sees this as a NaivelyError that names the file.
struct Damaged : std::runtime_error {
  Damaged(std::string file, const std::string& reason)
      : std::runtime_error(reason), file(std::move(file)) {}
  std::string file;
};

class Pages {
 public:
  static constexpr size_t kSize = 4096;

  // The XXH64 of each page, with seed 0. The bytes must be whole pages.
  static Buffer<uint64_t> checksums(Span<uint8_t> bytes);

  // Bytes that outlive this object. They are all checked at once.
  Pages(Span<uint8_t> bytes, Span<uint64_t> checksums, std::string name);
  // The pages from `start` on in an open file, whose descriptor is duplicated. Not on Windows.
  Pages(int descriptor, uint64_t start, Span<uint64_t> checksums, std::string name);
  ~Pages();

  size_t size() const { return checksums_.size() * kSize; }

  // The checked bytes of a range that lies inside. They stay valid while this object lives.
  const uint8_t* at(size_t offset, size_t size) const {
    const uint8_t* whole = whole_.load(std::memory_order_acquire);
    return whole ? whole + offset : fetch(offset, size);
  }
  // Says that about this many pages will be asked for, so that many can be read in one sweep.
  void expect(size_t pages, size_t threads) const;

  void check(bool condition) const {
    if (!condition) damaged("its index of terms does not fit together");
  }

 private:
  [[noreturn]] void damaged(const std::string& reason) const;
  const uint8_t* fetch(size_t offset, size_t size) const;
  void read(size_t page, size_t pages, uint8_t* into) const;
  void verify(size_t page, size_t pages, const uint8_t* bytes) const;

  const std::vector<uint64_t> checksums_;
  const std::string name_;
  int descriptor_ = -1;
  uint64_t start_ = 0;

  mutable std::mutex mutex_;
  // Address space for every page, of which only those that were fetched take memory.
  uint8_t* scattered_ = nullptr;
  mutable std::vector<std::atomic<bool>> is_fetched_;
  mutable std::atomic<size_t> fetched_{0};
  // Every page, once so many are wanted that huge pages and large reads are cheaper.
  mutable Buffer<uint8_t> copy_;
  mutable std::atomic<const uint8_t*> whole_{nullptr};
};

}  // namespace naively
