// One task's part of a store: a write buffer and record cache in front of RocksDB.
//
// Writes gather in the open generation. A commit flushes the cache (TakeChanges), freezes the
// generation, applies its changelog to RocksDB on another thread, and calls Settle. Rows stay in
// memory until then, so reads never depend on how far that thread has come.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "rocksdb/lease.h"
#include "store/change_queue.h"
#include "store/changelog.h"
#include "store/layout.h"
#include "store/row_table.h"

namespace streambed {

class BufferedStore;

// The stores of one thread, which evict each other's cached rows.
struct StoreNeighbours {
  std::vector<BufferedStore*> stores;
};

// The numbers are shared with lib/state/native.ts.
enum class ReadMode : uint8_t {
  kTask = 0,       // Sees uncommitted writes, and caches what it reads.
  kLatest = 1,     // Sees uncommitted writes, and leaves the cache alone.
  kCommitted = 2,  // Sees RocksDB only.
  kForwarded = 3,  // For Get: as kTask, but without the changes that TakeChanges has yet to give.
};

struct ScanRequest {
  std::string_view lower;  // Inclusive.
  NullableBytes upper;     // Exclusive.
  bool reverse;
  size_t max_rows;
  ReadMode mode;
};

struct CacheCounters {
  uint64_t hits = 0;
  uint64_t misses = 0;
};

class BufferedStore {
 public:
  struct Options {
    Layout layout;
    bool caching;
    int32_t partition;
  };

  BufferedStore(std::shared_ptr<DatabaseLease> lease, std::shared_ptr<StoreNeighbours> neighbours,
                Options options);
  BufferedStore(const BufferedStore&) = delete;
  BufferedStore& operator=(const BufferedStore&) = delete;
  ~BufferedStore();

  [[nodiscard]] const std::shared_ptr<DatabaseLease>& lease() const { return lease_; }
  [[nodiscard]] const Layout& layout() const { return options_.layout; }
  [[nodiscard]] const CacheCounters& counters() const { return counters_; }
  [[nodiscard]] size_t cache_bytes() const { return rows_.bytes(); }

  // From now on TakeChanges follows each change with a record that has its old value.
  void KeepOldValues() { keeps_old_values_ = true; }
  // Must precede the writes that a kForwarded read is to see past.
  void KeepForwardedValues() { keeps_forwarded_values_ = true; }

  // The stored bytes, valid until the next call to any store of this thread.
  NullableBytes Get(std::string_view key, ReadMode mode);

  void Put(const PackedRecord& record);

  // A packed batch of rows in key order, which is empty at the end of the range.
  std::string Scan(const ScanRequest& request);

  // Moves the cache's oldest changes to the changelog, and returns them as a packed batch with
  // the context of their last writes. It is empty once the cache is flushed. Deletes of keys that
  // the store did not hold are left out, unless `every_delete`.
  std::string TakeChanges(size_t max_bytes, bool every_delete);

  // Ends the open generation. The cache must be flushed, and the last frozen one settled.
  void Freeze();
  [[nodiscard]] const std::shared_ptr<const Changelog>& frozen() const;

  // RocksDB now has the frozen generation.
  void Settle();

  // Forgets all that RocksDB does not have.
  void Discard();

 private:
  struct KeyOrder {
    using is_transparent = void;
    bool operator()(const Row* left, const Row* right) const { return left->key() < right->key(); }
    bool operator()(const Row* left, std::string_view right) const { return left->key() < right; }
    bool operator()(std::string_view left, const Row* right) const { return left < right->key(); }
  };
  using SortedRows = std::set<const Row*, KeyOrder>;

  NullableBytes ReadRocksDb(std::string_view key);
  NullableBytes ValueBefore(const Change& change);
  void RememberChange(Row& row, bool is_new, const PackedRecord& record);
  void Log(PackedRecord record);
  const SortedRows& SortedUnwrittenRows();
  [[nodiscard]] size_t EvictableBytes() const;
  void MakeRoom();

  std::shared_ptr<DatabaseLease> lease_;
  std::shared_ptr<StoreNeighbours> neighbours_;
  Options options_;
  bool keeps_old_values_ = false;
  bool keeps_forwarded_values_ = false;

  RowTable rows_;
  ChangeQueue changes_;
  uint64_t open_generation_ = 1;
  uint64_t written_generation_ = 0;
  std::vector<const Row*> open_rows_;
  std::vector<const Row*> frozen_rows_;
  std::shared_ptr<Changelog> open_log_ = std::make_shared<Changelog>();
  std::shared_ptr<const Changelog> frozen_log_;
  // Built by a generation's first scan, so that a store that is never scanned never sorts.
  std::optional<SortedRows> sorted_rows_;

  // What the open generation will take at its peak, during its commit.
  Charge open_charge_{BufferBudget::Instance().open};
  Charge changes_charge_{BufferBudget::Instance().used};
  CacheCounters counters_;
  std::string read_scratch_;
  std::string write_scratch_;
};

}  // namespace streambed
