// The packed batch, in which records cross between JavaScript and C++. lib/log/batch.ts has the
// layout. Free of Node-API, so that it can be fuzzed alone.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "support/failure.h"

namespace streambed {

using NullableBytes = std::optional<std::string_view>;

// The views point into the batch that the record was read from.
struct PackedRecord {
  int64_t offset = -1;
  int64_t timestamp = -1;
  int32_t partition = -1;
  int32_t origin = -1;
  NullableBytes key;
  NullableBytes value;
  std::string_view headers;
};

struct PackedHeader {
  std::string_view name;
  NullableBytes value;
};

constexpr size_t kPackedPrefixSize = 36;

// Reads bytes that JavaScript wrote, so it trusts no length: a bad one throws CORRUPT_BATCH.
class PackedReader {
 public:
  explicit PackedReader(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] bool done() const { return rest_.empty(); }
  [[nodiscard]] size_t remaining() const { return rest_.size(); }

  // Inlined, a caller pays only for the fields that it uses.
  [[gnu::always_inline]] PackedRecord NextRecord() {
    PackedRecord record;
    record.offset = TakeWholeNumber();
    record.timestamp = TakeWholeNumber();
    record.partition = Take<int32_t>();
    record.origin = Take<int32_t>();
    const auto key_length = Take<int32_t>();
    const auto value_length = Take<int32_t>();
    const auto headers_length = Take<int32_t>();
    record.key = TakeNullable(key_length);
    record.value = TakeNullable(value_length);
    record.headers = TakeBytes(headers_length);
    // Records of uneven sizes defeat the processor's own prefetching.
    __builtin_prefetch(rest_.data());
    return record;
  }

  // For a reader over a record's `headers`.
  PackedHeader NextHeader() {
    PackedHeader header;
    header.name = TakeBytes(Take<int32_t>());
    header.value = TakeNullable(Take<int32_t>());
    return header;
  }

  NullableBytes TakeNullable(int32_t length) {
    return length == -1 ? NullableBytes() : TakeBytes(length);
  }

  template <typename T>
  T Take() {
    T number;
    std::memcpy(&number, TakeBytes(sizeof(T)).data(), sizeof(T));
    return number;
  }

 private:
  // Out of line, so that the checks are small enough to inline.
  [[noreturn, gnu::noinline]] static void Refuse(const char* reason) {
    throw Failure("CORRUPT_BATCH", reason);
  }

  std::string_view TakeBytes(int32_t length) {
    if (length < 0 || static_cast<size_t>(length) > rest_.size()) {
      Refuse("A length in a record batch reaches past its end");
    }
    const std::string_view bytes(rest_.data(), static_cast<size_t>(length));
    rest_.remove_prefix(bytes.size());
    return bytes;
  }

  int64_t TakeWholeNumber() {
    constexpr double kLimit = 9223372036854775808.0;
    const auto number = Take<double>();
    if (!(number >= -kLimit && number <= kLimit)) {
      Refuse("An offset or timestamp in a record batch is out of range");
    }
    return number == kLimit ? INT64_MAX : static_cast<int64_t>(number);
  }

  std::string_view rest_;
};

inline int32_t PackedLength(const NullableBytes& bytes) {
  return bytes ? static_cast<int32_t>(bytes->size()) : -1;
}

inline void AppendRecord(std::string& batch, const PackedRecord& record) {
  const struct {
    double offset, timestamp;
    int32_t partition, origin, key_length, value_length, headers_length;
  } prefix = {static_cast<double>(record.offset),
              static_cast<double>(record.timestamp),
              record.partition,
              record.origin,
              PackedLength(record.key),
              PackedLength(record.value),
              PackedLength(record.headers)};
  batch.append(reinterpret_cast<const char*>(&prefix), kPackedPrefixSize);
  if (record.key) batch.append(*record.key);
  if (record.value) batch.append(*record.value);
  if (!record.headers.empty()) batch.append(record.headers);
}

inline void AppendHeader(std::string& headers, const PackedHeader& header) {
  for (const NullableBytes& field : {NullableBytes(header.name), header.value}) {
    const int32_t length = PackedLength(field);
    headers.append(reinterpret_cast<const char*>(&length), sizeof(length));
    if (field) headers.append(*field);
  }
}

}  // namespace streambed
