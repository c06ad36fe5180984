// Keys and values cross in bulk as fields: a little-endian int32 length, or -1 for none, and then
// that many bytes. lib/rocksdb/fields.ts is the other side.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "support/failure.h"

namespace streambed {

// The most that one batch or one multi-get may hold.
constexpr size_t kMaxBulkBytes = size_t{1} << 30;

// Reads bytes that JavaScript wrote, so it trusts no length.
class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] bool done() const { return rest_.empty(); }

  uint8_t Byte() { return static_cast<uint8_t>(Take(1)[0]); }

  std::string_view Field() {
    uint32_t length = 0;
    std::memcpy(&length, Take(sizeof(length)).data(), sizeof(length));
    return Take(length);
  }

 private:
  std::string_view Take(size_t length) {
    if (length > rest_.size()) throw Failure("CORRUPT_BATCH", "A field reaches past its batch");
    const std::string_view bytes(rest_.data(), length);
    rest_.remove_prefix(length);
    return bytes;
  }

  std::string_view rest_;
};

inline void AppendLength(std::string& fields, int32_t length) {
  fields.append(reinterpret_cast<const char*>(&length), sizeof(length));
}

inline void AppendField(std::string& fields, std::string_view bytes) {
  AppendLength(fields, static_cast<int32_t>(bytes.size()));
  fields.append(bytes);
}

}  // namespace streambed
