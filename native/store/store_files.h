// What a store does to its RocksDB database besides reading it. Any thread may use it.
#pragma once

#include <rocksdb/db.h>

#include <atomic>
#include <memory>
#include <string>

#include "rocksdb/lease.h"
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

  // Writes the batch and the checkpoint atomically. lib/state/checkpoint.ts owns its content.
  void Write(rocksdb::WriteBatch& batch, const std::string& checkpoint);

  // Frees the room of dropped segments, if they are a fair part of the files. RocksDB would do so
  // only once enough new writes had come.
  void Reclaim(const Layout& layout);

 private:
  std::shared_ptr<DatabaseLease> lease_;
  Options options_;
  rocksdb::ColumnFamilyHandle* checkpoint_family_;
  std::atomic<uint32_t> drops_{0};
};

}  // namespace streambed
