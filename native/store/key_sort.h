// Sorts changelog records by key. A memtable takes sorted keys faster, and a table file needs them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/packed_batch.h"

namespace streambed {

struct SortItem {
  // Eight bytes of the key, after those that all keys share. Most comparisons end here.
  uint64_t abbreviation;
  const char* record;
  uint32_t record_size;
  uint32_t key_size;

  [[nodiscard]] std::string_view key() const { return {record + kPackedPrefixSize, key_size}; }
  [[nodiscard]] bool HasKeyOf(const SortItem& other) const {
    return abbreviation == other.abbreviation && key() == other.key();
  }
};

// Sorts the records of packed batches. Equal keys keep their order, and null keys are left out.
std::vector<SortItem> SortByKey(const std::vector<std::string>& chunks);

}  // namespace streambed
