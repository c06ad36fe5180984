// How a changelog record is kept in RocksDB. The key is the changelog's. The value is too, after a
// big-endian i64 timestamp if the store is timestamped.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/failure.h"
#include "support/packed_batch.h"

namespace streambed {

struct Layout {
  static constexpr size_t kTimestampSize = 8;

  bool timestamped = false;

  // The result points into `record` or `scratch`.
  NullableBytes Encode(const PackedRecord& record, std::string& scratch) const {
    if (!timestamped || !record.value) return record.value;
    const uint64_t big_endian = __builtin_bswap64(static_cast<uint64_t>(record.timestamp));
    scratch.assign(reinterpret_cast<const char*>(&big_endian), kTimestampSize);
    scratch.append(*record.value);
    return scratch;
  }

  // Sets the record's value and, if one is stored, its timestamp.
  void Decode(const NullableBytes& stored, PackedRecord& record) const {
    record.value = stored;
    if (!timestamped || !stored) return;
    if (stored->size() < kTimestampSize) {
      throw Failure("CORRUPTION", "A value in a timestamped store has no timestamp");
    }
    uint64_t big_endian = 0;
    std::memcpy(&big_endian, stored->data(), kTimestampSize);
    record.timestamp = static_cast<int64_t>(__builtin_bswap64(big_endian));
    record.value = stored->substr(kTimestampSize);
  }
};

}  // namespace streambed
