#include "pages.hpp"

#include <cerrno>
#include <system_error>

#include "parallel.hpp"
#include "processor.hpp"

#ifndef _WIN32
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace naively {
namespace {

// A read stays in the cache until it is checked, and a task fills one huge page.
constexpr size_t kPagesInRead = 64, kPagesInTask = 512;
// Fetching one page in this many, one by one, costs about as much as reading them all.
constexpr size_t kSweepFrom = 4;

uint64_t rotated(uint64_t x, unsigned bits) { return x << bits | x >> (64 - bits); }

uint64_t xxh64(const uint8_t* page) {
  constexpr uint64_t k1 = 0x9E3779B185EBCA87, k2 = 0xC2B2AE3D27D4EB4F, k3 = 0x165667B19E3779F9,
                     k4 = 0x85EBCA77C2B2AE63;
  const auto round = [](uint64_t lane, uint64_t word) {
    return rotated(lane + word * k2, 31) * k1;
  };
  uint64_t a = k1 + k2, b = k2, c = 0, d = 0 - k1;
  for (const uint8_t* at = page; at < page + Pages::kSize; at += 32) {
    a = round(a, load64(at));
    b = round(b, load64(at + 8));
    c = round(c, load64(at + 16));
    d = round(d, load64(at + 24));
  }
  uint64_t hash = rotated(a, 1) + rotated(b, 7) + rotated(c, 12) + rotated(d, 18);
  for (const uint64_t lane : {a, b, c, d}) hash = (hash ^ round(0, lane)) * k1 + k4;
  hash += Pages::kSize;
  hash = (hash ^ hash >> 33) * k2;
  hash = (hash ^ hash >> 29) * k3;
  return hash ^ hash >> 32;
}

}  // namespace

Buffer<uint64_t> Pages::checksums(Span<uint8_t> bytes) {
  require(bytes.size % kSize == 0, "the bytes are not whole pages");
  Buffer<uint64_t> sums(bytes.size / kSize);
  for (size_t page = 0; page < sums.size(); ++page) sums[page] = xxh64(&bytes[page * kSize]);
  return sums;
}

Pages::Pages(Span<uint8_t> bytes, Span<uint64_t> checksums, std::string name)
    : checksums_(checksums.begin(), checksums.end()), name_(std::move(name)), whole_(bytes.data) {
  require(checksums.size > 0 && bytes.size == size(), "there must be one checksum for each page");
  verify(0, checksums.size, bytes.data);
}

void Pages::damaged(const std::string& reason) const { throw Damaged(name_, reason); }

void Pages::verify(size_t page, size_t pages, const uint8_t* bytes) const {
  for (size_t i = 0; i < pages; ++i) {
    if (xxh64(bytes + i * kSize) != checksums_[page + i]) {
      damaged("a checksum does not match, so it was altered, or overwritten while open");
    }
  }
}

const uint8_t* Pages::fetch(size_t offset, size_t size) const {
  const size_t first = offset / kSize, end = (offset + size + kSize - 1) / kSize;
  for (size_t page = first; page < end; ++page) {
    if (is_fetched_[page].load(std::memory_order_acquire)) continue;
    expect(end - page, 1);
    const std::lock_guard lock(mutex_);
    if (const uint8_t* whole = whole_.load()) return whole + offset;
    if (is_fetched_[page]) continue;
    read(page, 1, scattered_ + page * kSize);
    is_fetched_[page] = true;
    ++fetched_;
  }
  return scattered_ + offset;
}

void Pages::expect(size_t pages, size_t threads) const {
  const size_t all = checksums_.size();
  if (whole_.load() || fetched_ + pages <= all / kSweepFrom) return;
  const std::lock_guard lock(mutex_);
  if (whole_.load()) return;
  copy_.resize(size());
  parallel((all + kPagesInTask - 1) / kPagesInTask, threads, [&](size_t task, size_t) {
    const size_t end = std::min((task + 1) * kPagesInTask, all);
    for (size_t page = task * kPagesInTask; page < end; page += kPagesInRead) {
      read(page, std::min(kPagesInRead, end - page), &copy_[page * kSize]);
    }
  });
  whole_ = copy_.data();
}

#ifdef _WIN32

Pages::Pages(int, uint64_t, Span<uint64_t>, std::string) {
  require(false, "a file that is held open cannot be replaced on Windows");
}
Pages::~Pages() = default;
void Pages::read(size_t, size_t, uint8_t*) const {}

#else

Pages::Pages(int descriptor, uint64_t start, Span<uint64_t> checksums, std::string name)
    : checksums_(checksums.begin(), checksums.end()),
      name_(std::move(name)),
      start_(start),
      is_fetched_(checksums.size) {
  require(checksums.size > 0, "there must be one checksum for each page");
  void* room = mmap(nullptr, size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (room == MAP_FAILED) throw std::bad_alloc();
  scattered_ = static_cast<uint8_t*>(room);
#ifdef __linux__
  madvise(room, size(), MADV_NOHUGEPAGE);
#endif
  descriptor_ = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (descriptor_ < 0) {
    const int error = errno;
    munmap(room, size());
    throw std::system_error(error, std::generic_category());
  }
}

Pages::~Pages() {
  if (descriptor_ < 0) return;
  munmap(scattered_, size());
  close(descriptor_);
}

void Pages::read(size_t page, size_t pages, uint8_t* into) const {
  for (size_t done = 0; done < pages * kSize;) {
    const auto place = static_cast<off_t>(start_ + page * kSize + done);
    const ssize_t got = pread(descriptor_, into + done, pages * kSize - done, place);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) damaged("it cannot be read: " + std::generic_category().message(errno));
    if (got == 0) damaged("it was cut short, or overwritten while open");
    done += got;
  }
  verify(page, pages, into);
}

#endif

}  // namespace naively
