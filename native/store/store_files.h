// What a store does to its RocksDB database besides reading it. Any thread may use it, but writes
// must not overlap.
#pragma once

#include <rocksdb/db.h>

#include <atomic>
#include <memory>
#include <string>

#include "rocksdb/lease.h"
#include "store/ingestion.h"
#include "store/layout.h"

namespace streambed {

class StoreFiles {
 public:
  struct Options {
    std::string checkpoint_family;
    std::string checkpoint_key;
    rocksdb::WriteOptions write;
  };

  StoreFiles(std::shared_ptr<DatabaseLease> lease, Options options);

  // Writes the batch and the checkpoint atomically. lib/state/files/checkpoint.ts owns its content.
  void Write(rocksdb::WriteBatch& batch, const std::string& checkpoint);
  // As Write, for a restore, which can afford to wait for the disk. Compacting all its files at
  // once is less work than a few at a time, so it may defer compaction until a write that does not.
  void Load(rocksdb::WriteBatch& batch, const std::string& checkpoint, bool defers_compaction);

  // Turns on the memtables' Bloom filter. It takes memory, so only stores that read often get it.
  void FilterMemtables();

  // Frees the room of dropped segments, if they are a fair part of the files. RocksDB would do so
  // only once enough new writes had come.
  void Reclaim(const Layout& layout);

 private:
  std::shared_ptr<DatabaseLease> lease_;
  Options options_;
  rocksdb::ColumnFamilyHandle* checkpoint_family_;
  std::atomic<uint32_t> drops_{0};
  Ingestion ingestion_;
  bool has_memtable_filter_ = false;
};

}  // namespace streambed
