// The process's one memory budget, which every thread shares. Two fifths are left to the task
// stores' buffers. The rest is RocksDB's: users' caches, and one shared block cache that takes
// what they leave and that memtables are charged to.
#pragma once

#include <rocksdb/advanced_cache.h>
#include <rocksdb/write_buffer_manager.h>

#include <cstddef>
#include <memory>

namespace streambed {

// Holds a part of the budget until it is dropped.
using Reservation = std::shared_ptr<void>;

struct BudgetShares {
  size_t total;
  size_t buffers;
};

// What a database draws on. An empty pointer stands for the shared one.
struct MemorySources {
  std::shared_ptr<rocksdb::Cache> block_cache;
  std::shared_ptr<rocksdb::WriteBufferManager> manager;
  std::shared_ptr<rocksdb::Cache> manager_cache;
};

BudgetShares CurrentBudget();

// The budget while nobody claims one.
void SetDefaultBudget(size_t bytes);

// The smallest claim is the budget. Throws INVALID_OPTION if what is charged would not fit.
Reservation ClaimBudget(size_t bytes);

// Charges the user's own sources, once however many databases use them, and fills in the others.
// Throws INVALID_OPTION if they do not fit. A cache is emptied when its last charge ends.
Reservation ChargeBudget(MemorySources& sources);

std::shared_ptr<rocksdb::Cache> NewCache(size_t bytes, double high_priority_ratio);

// Empties a user's cache, unless a database uses it.
void TrimCache(const std::shared_ptr<rocksdb::Cache>& cache);

// A manager that never stalls writes, whose memtables are charged to `cache` or the shared one.
MemorySources NewManager(size_t bytes, const std::shared_ptr<rocksdb::Cache>& cache);

}  // namespace streambed
