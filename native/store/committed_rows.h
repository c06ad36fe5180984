// A cache of the rows that RocksDB holds, for the lookups that must not see a task's uncommitted
// writes: those of queries and of global tables. It serves only a store with a plain layout.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <string_view>

#include "store/changelog.h"
#include "store/row_table.h"

namespace streambed {

class CommittedRows {
 public:
  // Null if the key is not cached. A row without a value says that the backend has none.
  const Row* Find(std::string_view key) { return table_.Find(key); }

  // While a write runs, what the backend gives may be out of date at once, and must not be added.
  [[nodiscard]] bool TakesRows() const { return *running_writes_ == 0; }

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
  std::shared_ptr<std::atomic<int>> running_writes_ = std::make_shared<std::atomic<int>>(0);
};

}  // namespace streambed
