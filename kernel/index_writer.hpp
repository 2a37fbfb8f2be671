// Laying terms and their counts out as the index that TermIndex reads.
#pragma once

#include "stored_terms.hpp"

namespace naively {

// The live terms, in whole pages. Equal counts give equal bytes. It is empty if the terms take
// more than the 4 GB that an index can hold.
Buffer<uint8_t> write_index(const Terms& terms, size_t threads);
Buffer<uint8_t> write_index(const StoredTerms& terms, size_t threads);

}  // namespace naively
