// The rows of a BufferedStore that are lists, as a join's unmatched records are:
//
//   01 ‖ big-endian i32 count ‖ items
//
// Java logs the whole list again for each item, which costs the square of its length.
#include <algorithm>
#include <cstring>

#include "store/buffered_store.h"

namespace streambed {
namespace {

constexpr size_t kCountAt = 1;
constexpr size_t kItemsAt = kCountAt + sizeof(uint32_t);
// A list of up to this many items is logged after each of them, as in Java.
constexpr uint32_t kShortListItems = 16;

uint32_t CountOf(std::string_view list) {
  if (list.size() < kItemsAt || list.front() != 1) {
    throw Failure("INVALID_TOPOLOGY",
                  "A row is not a list, so another operator wrote it. Give the store a new name");
  }
  uint32_t big_endian = 0;
  std::memcpy(&big_endian, list.data() + kCountAt, sizeof(big_endian));
  return __builtin_bswap32(big_endian);
}

}  // namespace

void BufferedStore::AppendToList(PackedRecord record) {
  if (!record.key || !layout().plain() || layout().timestamped || options_.caching) {
    throw Failure("INVALID_ARGUMENT", "A list needs a key, and a plain store without a cache");
  }
  const NullableBytes stored = Get(*record.key, ReadMode::kTask);
  if (!stored) {
    PutRecord(record);
    return;
  }
  if (!record.value) return;
  const uint32_t count = CountOf(*stored) + CountOf(*record.value);
  const std::string_view items = record.value->substr(kItemsAt);
  const size_t size = stored->size();
  if (size + items.size() >= kMaxValueBytes) {
    throw Failure("TOO_LARGE", "The records with one key and timestamp take more than 256 MiB");
  }
  Row& row = *rows_.Find(*record.key);
  char* list = rows_.Extend(row, items.size());
  const uint32_t big_endian = __builtin_bswap32(count);
  std::memcpy(list + kCountAt, &big_endian, sizeof(big_endian));
  std::copy(items.begin(), items.end(), list + size);
  record.value = row.value();
  if (count <= kShortListItems) return LogNow(record);
  if (row.change != Row::kNoChange) generation_charge_.Add(2 * items.size());
  RememberChange(row, std::nullopt, record);
}

void BufferedStore::LogLongLists() {
  while (!changes_.empty()) {
    const Change change = changes_.Pop();
    const Row& row = *change.row;
    // A list that was deleted since has its tombstone in the changelog already.
    if (!row.value()) continue;
    Log({change.offset, change.timestamp, -1, change.origin, row.key(), row.value(), {}});
  }
  changes_charge_.Set(0);
}

}  // namespace streambed
