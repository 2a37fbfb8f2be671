#include "vocabulary.hpp"

#include <limits>
#include <random>

#include "sparse.hpp"

namespace naively {
namespace {

constexpr size_t kTermsInBucket = 5, kLargestCache = 1 << 18;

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

const uint64_t Vocabulary::kSeed = random_seed();

// The first id with this hash that `is_it` accepts.
template <class IsIt>
inline int32_t Vocabulary::probe(uint32_t hash, IsIt is_it) const {
  for (size_t at = home(hash);; at = after(at)) {
    const Bucket& bucket = buckets_[at];
    for (uint64_t slots = equal8(bucket.hashes, hash); slots; slots &= slots - 1) {
      if (const int32_t id = bucket.ids[lowest_bit(slots)]; is_it(id)) return id;
    }
    if (bucket.hashes[kSlots - 1] == 0) return kUnknown;
  }
}

void Vocabulary::find_rest(Misses& misses, int32_t* ids) const {
  for (size_t j = 0; j < misses.count; ++j) {
    misses.hashes[j] = static_cast<uint32_t>(hash_of(misses[j], kSeed) >> 32 | 1);
    prefetch(&buckets_[home(misses.hashes[j])]);
  }
  // Whether a term is here cannot be predicted, so the terms are sorted into lists with no branch:
  // those that have an id to check, and those that may have overflowed into the next bucket.
  uint8_t likely[kBlock], further[kBlock];
  size_t likelies = 0, furthers = 0;
  for (size_t j = 0; j < misses.count; ++j) {
    const size_t at = home(misses.hashes[j]);
    const Bucket& bucket = buckets_[at];
    const uint64_t slots = equal8(bucket.hashes, misses.hashes[j]);
    const int32_t id = bucket.ids[lowest_bit(slots | 1 << (kSlots - 1))] | -int32_t{slots == 0};
    ids[misses.places[j]] = id;
    likely[likelies] = further[furthers] = static_cast<uint8_t>(j);
    likelies += slots != 0;
    furthers += (slots == 0) & (bucket.hashes[kSlots - 1] != 0);
  }
  for (size_t k = 0; k < furthers; ++k) prefetch(&buckets_[after(home(misses.hashes[further[k]]))]);
  for (size_t k = 0; k < likelies; ++k) terms_.prefetch_place(ids[misses.places[likely[k]]]);
  for (size_t k = 0; k < likelies; ++k) terms_.prefetch_text(ids[misses.places[likely[k]]]);
  for (size_t k = 0; k < likelies; ++k) {
    const uint8_t j = likely[k];
    if (!same_text(terms_[ids[misses.places[j]]], misses[j])) further[furthers++] = j;
  }
  for (size_t k = 0; k < furthers; ++k) {
    const uint8_t j = further[k];
    const auto is_it = [&](int32_t id) { return same_text(terms_[id], misses[j]); };
    ids[misses.places[j]] = probe(misses.hashes[j], is_it);
  }
}

void Vocabulary::intern(const Strings& terms, int32_t* ids) {
  require(size() + terms.size() <= size_t{std::numeric_limits<int32_t>::max()}, "too many terms");
  uint32_t hashes[kBlock];
  for (size_t first = 0; first < terms.size(); first += kBlock) {
    const size_t count = std::min(kBlock, terms.size() - first);
    reserve(size() + count);
    for (size_t i = 0; i < count; ++i) {
      hashes[i] = static_cast<uint32_t>(hash_of(terms[first + i], kSeed) >> 32 | 1);
      prefetch(&buckets_[home(hashes[i])]);
    }
    for (size_t i = 0; i < count; ++i) ids[first + i] = insert(terms[first + i], hashes[i]);
  }
}

inline bool Vocabulary::put(size_t bucket, uint32_t hash, int32_t id) {
  const uint64_t empty = equal8(buckets_[bucket].hashes, 0);
  if (empty == 0) return false;
  buckets_[bucket].hashes[lowest_bit(empty)] = hash;
  buckets_[bucket].ids[lowest_bit(empty)] = id;
  return true;
}

inline int32_t Vocabulary::insert(std::string_view term, uint32_t hash) {
  const int32_t found = probe(hash, [&](int32_t id) { return same_text(terms_[id], term); });
  if (found != kUnknown) return found;
  const auto id = static_cast<int32_t>(size());
  terms_.push_padded(term);
  for (size_t at = home(hash); !put(at, hash, id);) at = after(at);
  offer_to_cache(id);
  return id;
}

void Vocabulary::offer_to_cache(int32_t id) {
  // A term that comes this late is rare, and the cache is nearly full.
  if (static_cast<size_t>(id) >= 4 * kLargestCache || terms_[id].size() > kMostCached) return;
  const Cached key = key_of(terms_[id]);
  if (Cached& place = cache_[cache_place(key)]; place.id == kUnknown)
    place = {key.low, key.high, id};
}

void Vocabulary::reserve(size_t terms) {
  if (terms <= buckets_.size() * kTermsInBucket) return;
  size_t buckets = std::max<size_t>(buckets_.size(), 1);
  while (buckets * kTermsInBucket < terms) buckets *= 2;
  spread_over(buckets);
  if (cache_.size() == kLargestCache) return;
  // An empty place holds a length that no key has.
  cache_.assign(std::min(4 * kSlots * buckets, kLargestCache), {0, UINT32_MAX, kUnknown});
  cache_shift_ = 64 - lowest_bit(cache_.size());
  for (size_t id = 0; id < size(); ++id) offer_to_cache(static_cast<int32_t>(id));
}

// In place, from the top down. An entry's new home is at least about twice its old one, and so lies
// in the part that is done. The few that would land below that part, or wrap around, wait.
void Vocabulary::spread_over(size_t buckets) {
  const size_t before = buckets_.size();
  buckets_.resize(buckets);
  shift_ = 32 - lowest_bit(buckets);
  std::fill(buckets_.data() + before, buckets_.data() + buckets, Bucket{});
  std::vector<std::pair<uint32_t, int32_t>> waiting;
  for (size_t from = before; from-- > 0;) {
    const Bucket old = std::exchange(buckets_[from], Bucket{});
    for (size_t slot = 0; slot < kSlots && old.hashes[slot]; ++slot) {
      size_t to = home(old.hashes[slot]);
      while (to >= from && to < buckets && !put(to, old.hashes[slot], old.ids[slot])) ++to;
      if (to < from || to == buckets) waiting.emplace_back(old.hashes[slot], old.ids[slot]);
    }
  }
  for (const auto& [hash, id] : waiting) {
    for (size_t at = home(hash); !put(at, hash, id);) at = after(at);
  }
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
