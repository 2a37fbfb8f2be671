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
  Block block;
  for (size_t first = 0; first < terms.size(); first += kBlock, ids += kBlock) {
    const size_t count = std::min(kBlock, terms.size() - first);
    look_up(count, [&](size_t i) { return terms[first + i]; }, block, ids);
    for (size_t i = 0; i < count; ++i) {
      if (ids[i] == kUnknown) ids[i] = insert(terms[first + i], block.keys[i], block.hashes[i]);
    }
  }
}

// The term's id. It is new, unless it came earlier in the same block.
int32_t Vocabulary::insert(std::string_view term, Key key, uint64_t hash) {
  const auto id = static_cast<int32_t>(size());
  if (size() < kMostWide + kBlock) {
    if (size() >= room(slots_.size())) reserve(size() + 1);
    Slot& slot = slots_[probe(key, hash, [&] { return term; })];
    if (slot.id != kUnknown) return slot.id;
    if (size() < kMostWide) {
      terms_.push_padded(term);
      slot = {key, id};
      return id;
    }
  }
  if (size() - kMostWide >= narrow_.size() / 8 * 5) double_narrow();
  const auto is_it = [&](int32_t other) { return same_text(terms_[other], term); };
  NarrowSlot& slot = narrow_[probe_narrow(hash, is_it)];
  if (slot.id == kUnknown) {
    terms_.push_padded(term);
    slot = {static_cast<uint32_t>(hash >> 32), id};
  }
  return slot.id;
}

// In place, from the top down. An entry's new home is about twice its old one, and so lies in the
// part that is done. The few that would land below that part, or wrap around, wait until the end.
void Vocabulary::double_narrow() {
  const size_t before = narrow_.size();
  narrow_.resize(std::max<size_t>(2 * before, 1 << 16));
  narrow_shift_ = 64 - lowest_bit(narrow_.size());
  const NarrowSlot empty{0, kUnknown};
  std::fill(narrow_.data() + before, narrow_.data() + narrow_.size(), empty);
  std::vector<NarrowSlot> waiting;
  for (size_t from = before; from-- > 0;) {
    const NarrowSlot slot = std::exchange(narrow_[from], empty);
    if (slot.id == kUnknown) continue;
    size_t to = uint64_t{slot.hash} << 32 >> narrow_shift_;
    while (to >= from && to < narrow_.size() && narrow_[to].id != kUnknown) ++to;
    if (to >= from && to < narrow_.size()) {
      narrow_[to] = slot;
    } else {
      waiting.push_back(slot);
    }
  }
  for (const NarrowSlot slot : waiting) {
    narrow_[probe_narrow(uint64_t{slot.hash} << 32, [](int32_t) { return false; })] = slot;
  }
}

void Vocabulary::reserve(size_t terms) {
  unsigned doublings = 0;
  while (room(slots_.size() << doublings) < std::min(terms, kMostWide)) ++doublings;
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
