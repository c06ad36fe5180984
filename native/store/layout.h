// How a changelog record is kept locally. A value is the changelog's, after a big-endian i64
// timestamp if the store is timestamped. A key-value store without an index has the changelog's
// keys. Any other has these, where K is the user's key, and [K] is K with 00 ff for each 00 and
// 00 00 at its end, so that no key's rows lie among another's:
//
//   key-value  row      00 K                           index   01 time K
//   window     row      00 segment [K] start sequence  index   01 start K sequence
//   session    row      00 segment [K] end start       index   01 end start K
//   versioned  history  00 segment [K] time            latest  01 K
//   clock      02
//
// A segment is a span of time that expires as one range of keys. An index entry has no value.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "support/failure.h"
#include "support/packed_batch.h"

namespace streambed {

constexpr size_t kInt64Size = 8;

inline void AppendInt64(std::string& bytes, uint64_t number) {
  const uint64_t big_endian = __builtin_bswap64(number);
  bytes.append(reinterpret_cast<const char*>(&big_endian), kInt64Size);
}

inline int64_t Int64At(std::string_view bytes, size_t at) {
  if (at > bytes.size() || bytes.size() - at < kInt64Size) {
    throw Failure("CORRUPTION", "A row of a store is too short for its time");
  }
  uint64_t big_endian = 0;
  std::memcpy(&big_endian, bytes.data() + at, kInt64Size);
  return static_cast<int64_t>(__builtin_bswap64(big_endian));
}

// What a store with segments knows of its whole changelog. It is written with the rows.
struct Clock {
  static constexpr std::string_view kKey = "\2";

  int64_t time = -1;
  // The highest sequence number that a duplicate has had.
  int64_t sequence = 0;
  // The segments before this one have been dropped.
  int64_t first_segment = 0;
  // The time by which rows have expired: `time`, unless the writes' limit held it back. It never
  // goes back, and is stored only if it differs.
  int64_t expiry_time = -1;

  static Clock Decode(const NullableBytes& stored);
  [[nodiscard]] std::string Encode() const;
};

// Each function that is given `scratch` may return a view of it.
struct Layout {
  enum class Type : uint8_t { kKeyValue, kWindow, kSession, kVersioned };
  // Where an index entry's time comes from.
  enum class Index : uint8_t { kNone, kKey, kTimestamp, kValueEnd };

  static constexpr char kRowTag = 0;
  static constexpr char kIndexTag = 1;
  static constexpr size_t kSegmentPrefixSize = 1 + kInt64Size;
  static constexpr size_t kSequenceSize = 4;

  Type type = Type::kKeyValue;
  Index index = Index::kNone;
  bool timestamped = false;
  bool duplicates = false;
  int64_t retention = 0;
  // Rows are hidden and dropped as if the store's time were no later than this.
  int64_t time_limit = INT64_MAX;

  [[nodiscard]] bool plain() const { return type == Type::kKeyValue && index == Index::kNone; }
  [[nodiscard]] bool windowed() const { return type == Type::kWindow || type == Type::kSession; }
  [[nodiscard]] bool segmented() const { return type != Type::kKeyValue; }

  // Java's segments, of which three or fewer are live.
  [[nodiscard]] int64_t SegmentOf(int64_t time) const { return time / segment_span(); }
  [[nodiscard]] int64_t StartOf(int64_t segment) const {
    return std::min(segment, SegmentOf(INT64_MAX)) * segment_span();
  }
  [[nodiscard]] int64_t segment_span() const { return std::max<int64_t>(retention / 2, 60000); }

  // The earliest time that reads show when it is `now`.
  [[nodiscard]] int64_t Horizon(int64_t now) const {
    return RetainedFrom(std::min(now, time_limit));
  }

  // As Horizon, but without the time limit. Java's restore skips versions before this time.
  [[nodiscard]] int64_t RetainedFrom(int64_t now) const {
    return now < retention ? 0 : now - retention + (windowed() && now < INT64_MAX ? 1 : 0);
  }

  // What follows K in a changelog key.
  [[nodiscard]] size_t suffix_size() const {
    if (type == Type::kWindow) return kInt64Size + kSequenceSize;
    return type == Type::kSession ? 2 * kInt64Size : 0;
  }

  // The window's start or the session's end in a changelog key. Throws if the key has none.
  [[nodiscard]] int64_t TimeOf(std::string_view key) const;

  // From a changelog key to its row's key, and back.
  std::string_view RowKey(std::string_view key, std::string& scratch) const {
    return plain() ? key : TaggedRowKey(key, scratch);
  }
  std::string_view ChangelogKey(std::string_view row_key, std::string& scratch) const;

  // Extracts K from the key of a window, a session or a history row.
  std::string_view UserKey(std::string_view row_key, std::string& scratch) const;

  // The time under which the index has a row.
  [[nodiscard]] int64_t IndexTime(std::string_view key, std::string_view stored) const;
  std::string_view IndexKey(std::string_view key, int64_t time, std::string& scratch) const;
  std::string_view KeyOfIndexEntry(std::string_view entry, std::string& scratch) const;

  NullableBytes Encode(const PackedRecord& record, std::string& scratch) const {
    if (!timestamped || !record.value) return record.value;
    scratch.clear();
    AppendInt64(scratch, record.timestamp);
    return scratch.append(*record.value);
  }

  // Sets the record's value and, if one is stored, its timestamp.
  void Decode(const NullableBytes& stored, PackedRecord& record) const {
    record.value = stored;
    if (!timestamped || !stored) return;
    record.timestamp = Int64At(*stored, 0);
    record.value = stored->substr(kInt64Size);
  }

 private:
  std::string_view TaggedRowKey(std::string_view key, std::string& scratch) const;
};

// These set `key` to the least key of a segment, of K in a segment, and of a time in the index.
void StartSegment(std::string& key, uint64_t segment);
void StartKeyInSegment(std::string& key, int64_t segment, std::string_view user_key);
void StartIndexTime(std::string& key, int64_t time);

int64_t TimeOfIndexEntry(std::string_view entry);

}  // namespace streambed
