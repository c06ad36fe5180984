// Writes large batches as table files, which skips the memtable and its flush.
#pragma once

#include <rocksdb/db.h>
#include <rocksdb/write_batch.h>

#include <string_view>

namespace streambed {

struct LoneRow {
  rocksdb::ColumnFamilyHandle* family;
  std::string_view key;
  std::string_view value;
};

// Calls for one database must not overlap.
class Ingestion {
 public:
  explicit Ingestion(rocksdb::DB& db) : db_(db) {}

  // Applies `sorted`, whose keys are distinct, ascending and of the default family, and `row`
  // atomically. Returns false if an ordinary write must do that instead.
  bool Try(const rocksdb::WriteBatch& sorted, const LoneRow& row, bool holds_compaction);

  // Pauses or resumes automatic compaction. It never resumes one that the user turned off.
  void HoldCompaction(bool holds);

 private:
  rocksdb::DB& db_;
  bool holds_compaction_ = false;
  bool has_failed_ = false;
};

}  // namespace streambed
