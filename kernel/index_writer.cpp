#include "index_writer.hpp"

#include <numeric>

#include "patterns.hpp"

namespace naively {
namespace {

using layout::Bucket;
using layout::kLong;
using Term = TermIndex::Term;
using UseTerms = std::function<void(Span<Term>)>;
using EachTerm = std::function<void(const UseTerms&)>;

constexpr size_t kTermsInBucket = 4, kBlock = 128, kBucketsInTask = 1 << 12;
// Each thread hashes every term, so more than this many gain little.
constexpr size_t kMostScattering = 4;

size_t text_bytes(std::string_view text) {
  return text.size() + (text.size() < kLong ? 0 : sizeof(uint32_t));
}

// Counts the terms of each bucket, puts each term in its bucket, and then arranges every bucket.
class Writer {
 public:
  Writer(Patterns patterns, EachTerm each_term, size_t terms, size_t threads)
      : patterns_(std::move(patterns)), each_term_(std::move(each_term)), threads_(threads) {
    header_.buckets = terms / kTermsInBucket + 1;
  }

  Buffer<uint8_t> write(Span<int64_t> sizes, Span<Counts::Total> totals) {
    const size_t classes = totals.size / sizes.size;
    // Only terms that were written to collide overfill a bucket, and not under every seed.
    while (!measure()) ++header_.seed;
    const Buffer<int32_t> order = number_patterns();
    header_.record_bytes += header_.terms * (2 + width());
    if (header_.record_bytes > UINT32_MAX) return {};
    header_.groups = sizes.size;
    while (header_.groups > 1 && sizes[header_.groups - 1] == 0) --header_.groups;

    const layout::Sections at(header_, classes);
    Buffer<uint8_t> out((at.end + Pages::kSize - 1) / Pages::kSize * Pages::kSize);
    std::fill(out.begin() + at.records + header_.record_bytes, out.end(), 0);
    std::memcpy(&out[0], &header_, sizeof header_);
    std::memcpy(&out[at.sizes], sizes.data, at.totals - at.sizes);
    std::copy_n(reinterpret_cast<const uint8_t*>(totals.data), at.pattern_starts - at.totals,
                &out[at.totals]);
    write_patterns(order, &out[at.pattern_starts], &out[at.patterns]);
    Bucket next{0, 0};
    for (Bucket& bucket : directory_) {
      const Bucket size = std::exchange(bucket, next);
      next.first += size.first;
      next.offset += size.offset + size.first * static_cast<uint32_t>(2 + width());
    }
    std::memcpy(&out[at.directory], directory_.data(), at.patterns - at.directory);
    scatter(&out[at.records]);
    std::memcpy(directory_.data(), &out[at.directory], at.patterns - at.directory);
    arrange(&out[at.records]);
    return out;
  }

 private:
  struct Placed {
    Term term;
    Bucket* bucket;
    uint8_t tag;
  };

  size_t width() const { return layout::pattern_width(header_.patterns); }

  size_t parts() const { return std::min(threads_, kMostScattering); }

  // Calls use(part, block) with the live terms, whose buckets are on their way to the cache. Each
  // part is a range of buckets, and has a thread of its own.
  template <class Use>
  void each_block(Use use) {
    parallel(parts(), threads_, [&](size_t part, size_t) {
      const size_t buckets = header_.buckets, low = buckets * part / parts();
      const size_t range = buckets * (part + 1) / parts() - low;
      each_term_([&](Span<Term> terms) {
        Placed block[kBlock];
        for (size_t next = 0; next < terms.size;) {
          size_t count = 0;
          for (; next < terms.size && count < kBlock; ++next) {
            const Term term{terms[next].text, patterns_.numbers[terms[next].pattern]};
            const uint64_t hash = hash_of(term.text, header_.seed);
            const size_t bucket = layout::bucket_of(hash, buckets);
            block[count] = {term, &directory_[bucket], layout::tag_of(hash)};
            count += (term.pattern >= 0) & (bucket - low < range);
          }
          for (size_t i = 0; i < count; ++i) prefetch(block[i].bucket);
          use(part, Span<Placed>{block, count});
        }
      });
    });
  }

  // Leaves each bucket's number of terms and bytes of text in the directory. False if too many.
  bool measure() {
    require(header_.seed < 256, "the terms are not distinct");
    directory_.assign(header_.buckets + 1, {0, 0});
    std::vector<std::vector<uint8_t>> used(parts(),
                                           std::vector<uint8_t>(patterns_.distinct.size()));
    std::atomic<size_t> all_bytes{0};
    each_block([&](size_t part, Span<Placed> block) {
      size_t bytes = 0;
      for (const auto& [term, bucket, tag] : block) {
        ++bucket->first;
        bucket->offset += static_cast<uint32_t>(text_bytes(term.text));
        bytes += text_bytes(term.text);
        used[part][term.pattern] = true;
      }
      all_bytes += bytes;
    });
    final_numbers_.assign(patterns_.distinct.size(), -1);
    for (const std::vector<uint8_t>& in_part : used) {
      for (size_t i = 0; i < in_part.size(); ++i)
        final_numbers_[i] = in_part[i] ? 0 : final_numbers_[i];
    }
    header_.record_bytes = all_bytes;
    header_.terms = 0;
    uint32_t fullest = 0;
    for (const Bucket bucket : directory_) {
      header_.terms += bucket.first;
      fullest = std::max(fullest, bucket.first);
    }
    return fullest <= layout::kMostInBucket;
  }

  // The patterns that some term has, in the order of their bytes.
  Buffer<int32_t> number_patterns() {
    Buffer<int32_t> used;
    for (size_t i = 0; i < final_numbers_.size(); ++i) {
      if (final_numbers_[i] == 0) used.push_back(static_cast<int32_t>(i));
    }
    used = patterns_.distinct.terms().sorted(view(used));
    for (const int32_t pattern : used) {
      final_numbers_[pattern] = static_cast<int32_t>(header_.patterns++);
      header_.pattern_bytes += patterns_.distinct.at(pattern).size();
    }
    return used;
  }

  void write_patterns(const Buffer<int32_t>& order, uint8_t* starts, uint8_t* bytes) const {
    uint64_t start = 0;
    for (size_t i = 0;; ++i) {
      std::memcpy(starts + i * sizeof start, &start, sizeof start);
      if (i == order.size()) return;
      const std::string_view pattern = patterns_.distinct.at(order[i]);
      std::memcpy(bytes + start, pattern.data(), pattern.size());
      start += pattern.size();
    }
  }

  // Appends each term's tag, length, pattern and text to its bucket, whose offset moves along.
  void scatter(uint8_t* records) {
    const size_t width = this->width();
    each_block([&](size_t, Span<Placed> block) {
      uint8_t* places[kBlock];
      for (size_t i = 0; i < block.size; ++i) {
        const size_t size = 2 + width + text_bytes(block[i].term.text);
        places[i] = records + block[i].bucket->offset;
        block[i].bucket->offset += static_cast<uint32_t>(size);
        prefetch(places[i]);
        prefetch(places[i] + size - 1);
      }
      for (size_t i = 0; i < block.size; ++i) {
        const auto [text, pattern] = block[i].term;
        const auto length = static_cast<uint32_t>(text.size());
        uint8_t* out = places[i];
        *out++ = block[i].tag;
        *out++ = static_cast<uint8_t>(std::min(text.size(), kLong));
        for (size_t byte = 0; byte < width; ++byte) *out++ = final_numbers_[pattern] >> 8 * byte;
        if (length >= kLong) std::memcpy(std::exchange(out, out + 4), &length, sizeof length);
        std::memcpy(out, text.data(), length);
      }
    });
  }

  void arrange(uint8_t* records) const {
    const size_t buckets = header_.buckets;
    parallel((buckets + kBucketsInTask - 1) / kBucketsInTask, threads_, [&](size_t task, size_t) {
      const size_t first = task * kBucketsInTask, end = std::min(first + kBucketsInTask, buckets);
      const size_t start = directory_[first].offset, size = directory_[end].offset - start;
      // Copies are of 32 bytes at least, so they work on padded memory of the task's own.
      Buffer<uint8_t> scattered(size + 32), arranged(size + 32);
      std::memcpy(scattered.data(), records + start, size);
      for (size_t bucket = first; bucket < end; ++bucket) {
        const size_t offset = directory_[bucket].offset - start;
        const size_t terms = directory_[bucket + 1].first - directory_[bucket].first;
        arrange_bucket(&scattered[offset], terms, &arranged[offset]);
      }
      std::memcpy(records + start, arranged.data(), size);
    });
  }

  // Sorts the terms, the short ones first, by tag and then by text, and groups their fields.
  void arrange_bucket(const uint8_t* in, size_t terms, uint8_t* out) const {
    const size_t head = 2 + width();
    const uint8_t* starts[layout::kMostInBucket];
    uint32_t sizes[layout::kMostInBucket], ranks[layout::kMostInBucket];
    for (size_t i = 0; i < terms; in += head + sizes[i++]) {
      starts[i] = in;
      sizes[i] = in[1] < kLong ? in[1] : static_cast<uint32_t>(load64(in + head)) + 4;
      ranks[i] = (in[1] == kLong) << 8 | in[0];
    }
    const auto text = [&](size_t i) {
      return std::string_view(reinterpret_cast<const char*>(starts[i] + head), sizes[i]);
    };
    // Counting the terms that come before each has no branch to mispredict.
    uint8_t order[layout::kMostInBucket];
    for (size_t i = 0; i < terms; ++i) {
      size_t before = 0, tied = 0;
      for (size_t j = 0; j < terms; ++j) {
        before += ranks[j] < ranks[i];
        tied += ranks[j] == ranks[i];
      }
      for (size_t j = 0; tied > 1 && j < terms; ++j) {
        before += ranks[j] == ranks[i] && std::pair(text(j), j) < std::pair(text(i), i);
      }
      order[before] = static_cast<uint8_t>(i);
    }
    for (size_t i = 0; i < terms; ++i) {
      out[i] = starts[order[i]][0];
      out[terms + i] = starts[order[i]][1];
      std::memcpy(out + 2 * terms + i * (head - 2), starts[order[i]] + 2, 4);
    }
    out += terms * head;
    for (size_t i = 0; i < terms; out += sizes[order[i++]]) {
      std::memcpy(out, starts[order[i]] + head, 32);
      if (sizes[order[i]] > 32) std::memcpy(out, starts[order[i]] + head, sizes[order[i]]);
    }
  }

  Patterns patterns_;
  EachTerm each_term_;
  size_t threads_;
  layout::Header header_{};
  Buffer<Bucket> directory_;
  // For each distinct pattern, its number in the index, or -1 if no term has it.
  Buffer<int32_t> final_numbers_;
};

template <class Table>
Buffer<uint8_t> write_table(const Table& table, EachTerm each_term, size_t threads) {
  const Span<int64_t> sizes = view(table.sizes());
  const std::vector<Counts::Total>& totals = table.group_totals();
  const size_t terms = std::accumulate(sizes.begin(), sizes.end(), size_t{0});
  return Writer(Patterns(table, threads), std::move(each_term), terms, threads)
      .write(sizes, {totals.data(), totals.size()});
}

}  // namespace

Buffer<uint8_t> write_index(const Terms& terms, size_t threads) {
  const auto each_term = [&](const UseTerms& use) {
    Term block[kBlock];
    for (size_t first = 0; first < terms.size(); first += kBlock) {
      const size_t count = std::min(kBlock, terms.size() - first);
      for (size_t i = 0; i < count; ++i) {
        block[i] = {terms.vocabulary().at(first + i), static_cast<int32_t>(first + i)};
      }
      use({block, count});
    }
  };
  return write_table(terms, each_term, threads);
}

Buffer<uint8_t> write_index(const StoredTerms& terms, size_t threads) {
  terms.read_all(threads);
  return write_table(terms, [&](const UseTerms& use) { terms.each_term(use); }, threads);
}

}  // namespace naively
