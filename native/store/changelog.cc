#include "store/changelog.h"

#include <rocksdb/write_batch.h>

#include <algorithm>
#include <cstdint>

#include "rocksdb/lease.h"

namespace streambed {
namespace {

constexpr size_t kChunkBytes = size_t{256} << 10;

struct SortItem {
  // Eight bytes of the key, after those that all keys share. Most comparisons end here.
  uint64_t abbreviation;
  const char* record;
  uint32_t record_size;
  uint32_t key_size;

  [[nodiscard]] std::string_view key() const { return {record + kPackedPrefixSize, key_size}; }
};

// RocksDB's memtable takes sorted keys several times faster. Equal keys keep their order.
std::vector<SortItem> SortByKey(const std::vector<std::string>& chunks) {
  std::vector<SortItem> items;
  std::string_view shared;
  for (const std::string& chunk : chunks) {
    for (PackedReader reader(chunk); !reader.done();) {
      const size_t remaining = reader.remaining();
      const NullableBytes key = reader.NextRecord().key;
      if (!key) continue;
      if (items.empty()) shared = *key;
      const auto differs = std::mismatch(shared.begin(), shared.end(), key->begin(), key->end());
      shared = shared.substr(0, differs.first - shared.begin());
      items.push_back({0, chunk.data() + chunk.size() - remaining,
                       static_cast<uint32_t>(remaining - reader.remaining()),
                       static_cast<uint32_t>(key->size())});
    }
  }
  for (SortItem& item : items) {
    uint64_t bytes = 0;
    item.key().copy(reinterpret_cast<char*>(&bytes), sizeof(bytes), shared.size());
    item.abbreviation = __builtin_bswap64(bytes);
  }
  std::stable_sort(items.begin(), items.end(), [](const SortItem& left, const SortItem& right) {
    if (left.abbreviation != right.abbreviation) return left.abbreviation < right.abbreviation;
    return left.key() < right.key();
  });
  return items;
}

}  // namespace

void Changelog::Append(const PackedRecord& record) {
  if (chunks_.empty() || chunks_.back().size() >= kChunkBytes) {
    // Only a store that has filled one chunk gets room for a whole one at once.
    const size_t room = chunks_.empty() ? 0 : kChunkBytes + 1024;
    chunks_.emplace_back().reserve(room);
    charge_.Add(chunks_.back().capacity());
  }
  std::string& chunk = chunks_.back();
  const size_t capacity = chunk.capacity();
  AppendRecord(chunk, record);
  charge_.Add(chunk.capacity() - capacity);
}

void Changelog::AppendChunk(std::string_view batch) {
  charge_.Add(chunks_.emplace_back(batch).capacity());
}

void Changelog::Apply(rocksdb::DB& db, const rocksdb::WriteOptions& options, const Layout& layout,
                      const Checkpoint& checkpoint) const {
  const std::vector<SortItem> items = SortByKey(chunks_);
  rocksdb::WriteBatch batch;
  std::string scratch;
  for (size_t index = 0; index < items.size(); index++) {
    const SortItem& item = items[index];
    if (index + 8 < items.size()) __builtin_prefetch(items[index + 8].record);
    if (index + 1 < items.size() && items[index + 1].key() == item.key()) continue;
    const PackedRecord record = PackedReader({item.record, item.record_size}).NextRecord();
    const NullableBytes value = layout.Encode(record, scratch);
    Check(value ? batch.Put(item.key(), *value) : batch.Delete(item.key()));
  }
  Check(batch.Put(checkpoint.family, checkpoint.key, checkpoint.value));
  Check(db.Write(options, &batch));
}

}  // namespace streambed
