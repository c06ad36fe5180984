// A run of changelog records, and the one way in which a store's data reaches RocksDB. A commit
// and a restore both apply one, so a restored store cannot differ from the live one.
#pragma once

#include <rocksdb/db.h>

#include <string>
#include <string_view>
#include <vector>

#include "store/buffer_budget.h"
#include "store/layout.h"
#include "support/packed_batch.h"

namespace streambed {

// Says how far the data goes. lib/state/checkpoint.ts owns its content.
struct Checkpoint {
  rocksdb::ColumnFamilyHandle* family;
  std::string key;
  std::string value;
};

class Changelog {
 public:
  // Packed batches.
  [[nodiscard]] const std::vector<std::string>& chunks() const { return chunks_; }

  void Append(const PackedRecord& record);
  void AppendChunk(std::string_view batch);

  // Writes each key's last record and the checkpoint in one atomic batch. Null keys are skipped.
  void Apply(rocksdb::DB& db, const rocksdb::WriteOptions& options, const Layout& layout,
             const Checkpoint& checkpoint) const;

 private:
  std::vector<std::string> chunks_;
  Charge charge_{BufferBudget::Instance().used};
};

}  // namespace streambed
