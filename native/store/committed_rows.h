// A cache of the rows that RocksDB holds, for the lookups that must not see a task's uncommitted
// writes: those of queries and of global tables. It serves only a store with a plain layout.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "store/changelog.h"
#include "store/row_table.h"
#include "support/write_counts.h"

namespace streambed {

class CommittedRows {
 public:
  // A store that another thread writes passes that thread's counts. It does not learn the keys of a
  // write, so each one empties the cache. Otherwise, every write must be announced with BeginWrite.
  explicit CommittedRows(std::shared_ptr<const WriteCounts> elsewhere)
      : elsewhere_(std::move(elsewhere)) {}

  // Null if the key is not cached. A row without a value says that the backend has none.
  const Row* Find(std::string_view key);

  // While a write runs, what the backend gives may be out of date at once, and must not be added.
  // Ask between Find and the read of the backend.
  [[nodiscard]] bool TakesRows() const {
    return elsewhere_ ? elsewhere_->ended == begun_ && elsewhere_->begun == begun_
                      : *running_writes_ == 0;
  }

  // The key must not be cached.
  NullableBytes Add(std::string_view key, const NullableBytes& stored) {
    return table_.Insert(key, stored)->value();
  }

  // Forgets the rows that the write will change. Any thread may free the result, once the write has
  // ended.
  std::shared_ptr<void> BeginWrite(const Changelog& changelog);

  [[nodiscard]] size_t bytes() const { return table_.bytes(); }
  [[nodiscard]] size_t EvictableBytes() const { return table_.size() == 0 ? 0 : bytes(); }
  // Returns whether another call is worth making.
  bool Evict();

 private:
  void Forget(const Changelog& changelog);

  RowTable table_;
  std::shared_ptr<const WriteCounts> elsewhere_;
  // How many writes had begun elsewhere when the cache was last emptied.
  uint64_t begun_ = 0;
  std::shared_ptr<std::atomic<int>> running_writes_ = std::make_shared<std::atomic<int>>(0);
};

}  // namespace streambed
