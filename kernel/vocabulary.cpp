#include "vocabulary.hpp"

#include <limits>
#include <random>

#include "sparse.hpp"

namespace naively {
namespace {

uint64_t random_seed() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

// Eight bytes from `first` on, as a number that sorts as they do.
uint64_t sortable(std::string_view term, size_t first) {
  uint64_t number = 0;
  for (size_t i = first; i < first + 8; ++i) {
    number = number << 8 | (i < term.size() ? static_cast<uint8_t>(term[i]) : 0);
  }
  return number;
}

}  // namespace

const uint64_t Vocabulary::kSeeds[2] = {random_seed(), random_seed()};

Vocabulary::Key Vocabulary::long_key(std::string_view term) {
  uint64_t hash = term.size() * kSeeds[0];
  const char* last = term.data() + term.size() - 16;
  for (const char* at = term.data(); at < last; at += 16) {
    hash = mix(load64(at), load64(at + 8) ^ hash);
  }
  return {mix(load64(last), load64(last + 8) ^ hash), kLong};
}

void Vocabulary::intern(const Strings& terms, int32_t* ids) {
  require(size() + terms.size() <= size_t{std::numeric_limits<int32_t>::max()}, "too many terms");
  const auto term = [&](size_t i) { return terms[i]; };
  visit(terms.size(), term, [&](size_t i, Key key, uint64_t hash) {
    if (size() >= room(slots_.size())) reserve(size() + 1);
    Slot& slot = slots_[probe(key, hash, [&] { return terms[i]; })];
    if (slot.id == kUnknown) {
      terms_.push_back(terms[i]);
      slot = {key, static_cast<int32_t>(size() - 1)};
    }
    ids[i] = slot.id;
  });
}

void Vocabulary::reserve(size_t terms) {
  unsigned doublings = 0;
  while (room(slots_.size() << doublings) < terms) ++doublings;
  if (doublings == 0) return;
  Buffer<Slot> larger(slots_.size() << doublings, Slot{{0, 0}, kUnknown});
  shift_ -= doublings;
  for (const Slot& slot : slots_) {
    if (slot.id == kUnknown) continue;
    size_t at = mix(slot.key.low, slot.key.high) >> shift_;
    while (larger[at].id != kUnknown) at = (at + 1) & (larger.size() - 1);
    larger[at] = slot;
  }
  slots_.swap(larger);
}

Buffer<int32_t> Strings::sorted(Span<int32_t> ids) const {
  require(all_below(ids, size()), "no term has this id");
  const auto at = [this](size_t id) { return (*this)[id]; };
  Buffer<int32_t> order(ids.begin(), ids.end());
  const auto by_text = [&](int32_t a, int32_t b) { return at(a) < at(b); };
  if (std::is_sorted(order.begin(), order.end(), by_text)) return order;
  // The first 16 bytes are kept with the id, which spares most comparisons a cache miss.
  struct Entry {
    uint64_t first, second;
    int32_t id;
  };
  Buffer<Entry> entries;
  entries.reserve(ids.size);
  for (const int32_t id : ids) {
    const std::string_view term = at(id);
    entries.push_back({sortable(term, 0), sortable(term, 8), id});
  }
  const auto before = [&](const Entry& a, const Entry& b) {
    if (a.first != b.first) return a.first < b.first;
    return a.second != b.second ? a.second < b.second : at(a.id) < at(b.id);
  };
  std::sort(entries.begin(), entries.end(), before);
  for (size_t i = 0; i < ids.size; ++i) order[i] = entries[i].id;
  return order;
}

}  // namespace naively
