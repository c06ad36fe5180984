// A run of changelog records, and the one way in which a store's data reaches its backend. A
// commit and a restore both apply one, so a restored store cannot differ from the live one.
#pragma once

#include <rocksdb/write_batch.h>

#include <string>
#include <string_view>
#include <vector>

#include "store/backend.h"
#include "store/buffer_budget.h"
#include "store/layout.h"
#include "support/packed_batch.h"

namespace streambed {

inline size_t SizeOf(const NullableBytes& bytes) { return bytes ? bytes->size() : 0; }

// A logged record is in memory twice during its commit: here, and in RocksDB's write batch.
inline size_t LoggedCost(const PackedRecord& record) {
  return kPackedPrefixSize + 2 * (SizeOf(record.key) + SizeOf(record.value));
}

class Changelog {
 public:
  // Packed batches.
  [[nodiscard]] const std::vector<std::string>& chunks() const { return chunks_; }

  // The size of the chunks, which a write batch of their rows seldom exceeds.
  [[nodiscard]] size_t bytes() const;

  void Append(const PackedRecord& record);
  void AppendChunk(std::string_view batch);

  // Adds to `batch` all that the records change in the backend, each key once, and drops the
  // segments that have expired and end before `keep_from`. Null keys are skipped.
  void AddTo(rocksdb::WriteBatch& batch, const Backend& backend, const Layout& layout,
             int64_t keep_from) const;

 private:
  std::vector<std::string> chunks_;
  Charge charge_{BufferBudget::Instance().used};
};

}  // namespace streambed
