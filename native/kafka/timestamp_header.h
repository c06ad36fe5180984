// The header that takes a timestamp through an internal topic which would refuse or change it.
//
// Such a record is written with another time. The header is its last one, and holds two
// big-endian i64: the record's own timestamp, and the one that it was written with. A reader gives
// the record its own back, unless a program that passed the header on has changed the timestamp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "support/packed_batch.h"

namespace streambed::kafka {

struct TimestampHeader {
  static constexpr std::string_view kName = "streambed.timestamp";

  int64_t own;
  int64_t written;

  static std::optional<TimestampHeader> From(const PackedHeader& header) {
    uint64_t fields[2];
    const std::string_view value = header.value.value_or("");
    if (value.size() != sizeof(fields) || header.name != kName) return std::nullopt;
    std::memcpy(fields, value.data(), sizeof(fields));
    return TimestampHeader{static_cast<int64_t>(__builtin_bswap64(fields[0])),
                           static_cast<int64_t>(__builtin_bswap64(fields[1]))};
  }

  void AppendTo(std::string& headers) const {
    const uint64_t fields[] = {__builtin_bswap64(own), __builtin_bswap64(written)};
    AppendHeader(headers,
                 {kName, std::string_view(reinterpret_cast<const char*>(fields), sizeof(fields))});
  }
};

}  // namespace streambed::kafka
