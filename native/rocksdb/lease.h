// What the rest of the addon may use of an open database.
#pragma once

#include <napi.h>
#include <rocksdb/db.h>

#include <cstddef>
#include <memory>
#include <string>

#include "support/write_counts.h"

namespace streambed {

constexpr size_t kMaxKeyBytes = size_t{1} << 20;
constexpr size_t kMaxValueBytes = size_t{256} << 20;

// Keeps a database open: its close() settles only once every lease is gone. A lease may be used
// and dropped on any thread.
class DatabaseLease {
 public:
  virtual ~DatabaseLease() = default;

  [[nodiscard]] virtual rocksdb::DB& db() const = 0;

  // Valid while the lease lives. Throws a Failure if there is no such column family.
  [[nodiscard]] virtual rocksdb::ColumnFamilyHandle* Family(const std::string& name) const = 0;

  // A store counts its writes here.
  [[nodiscard]] virtual WriteCounts& writes() const = 0;
};

// Throws INVALID_ARGUMENT unless `handle` is a native database, and CLOSED once it is closing.
std::shared_ptr<DatabaseLease> LeaseDatabase(const Napi::Value& handle);

// Those of the database that share() gave this id, or null if it is gone. They do not keep it open.
std::shared_ptr<const WriteCounts> WriteCountsOf(uint64_t id);

// Throws the Failure that stands for a status other than OK.
void Check(const rocksdb::Status& status);

}  // namespace streambed
