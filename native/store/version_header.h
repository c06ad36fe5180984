// The header that says where a record of a versioned store's changelog belongs.
//
// A restore, ours or Java's, skips a plain record that is older than the history retention allows.
// A store must sometimes log such a version all the same: when it repeats a key's versions, and
// when its time limit lets it take an old put. That record gets the earliest timestamp that
// Java takes, and this header holds two big-endian i64: the version's own time, and when the next
// version begins or kPutLatest.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "store/layout.h"
#include "support/packed_batch.h"

namespace streambed {

struct VersionHeader {
  // lib/state/changelog/version-header.ts has it too.
  static constexpr std::string_view kName = "streambed.version";

  int64_t time;
  int64_t next_time;

  static std::optional<VersionHeader> Find(std::string_view headers) {
    for (PackedReader reader(headers); !reader.done();) {
      const PackedHeader header = reader.NextHeader();
      const std::string_view value = header.value.value_or("");
      if (header.name != kName || value.size() != 2 * kInt64Size) continue;
      return VersionHeader{Int64At(value, 0), Int64At(value, kInt64Size)};
    }
    return std::nullopt;
  }

  void AppendTo(std::string& headers) const {
    std::string value;
    AppendInt64(value, time);
    AppendInt64(value, next_time);
    AppendHeader(headers, {kName, value});
  }
};

}  // namespace streambed
