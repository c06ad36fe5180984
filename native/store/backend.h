// The sorted map that has a store's committed rows: RocksDB, or a byte store of the user's.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "rocksdb/lease.h"
#include "support/packed_batch.h"

namespace streambed {

struct KeySpan {
  std::string_view lower;  // Inclusive.
  NullableBytes upper;     // Exclusive.
  bool reverse = false;

  [[nodiscard]] bool empty() const { return upper && *upper <= lower; }
};

class Backend {
 public:
  // A cursor need not show what is written after it was made.
  class Cursor {
   public:
    virtual ~Cursor() = default;

    // Both return whether it stands on a row. The span is not empty, and is copied.
    virtual bool Seek(const KeySpan& span) = 0;
    virtual bool Next() = 0;
    [[nodiscard]] virtual std::string_view key() const = 0;
    [[nodiscard]] virtual std::string_view value() const = 0;
  };

  virtual ~Backend() = default;

  virtual NullableBytes Get(std::string_view key, std::string& scratch) const = 0;
  using Found = std::function<void(std::string_view key, const NullableBytes& value)>;
  // Reads as many of the keys as is cheaper than a Get for each, and leaves failures to Get. The
  // keys are sorted and distinct.
  virtual void GetSome(const std::vector<std::string_view>& /*keys*/,
                       const Found& /*found*/) const {}
  // True only if it has no rows. False says nothing.
  [[nodiscard]] virtual bool IsSurelyEmpty() const { return false; }
  // The cursor must not outlive the backend.
  [[nodiscard]] virtual std::unique_ptr<Cursor> NewCursor() const = 0;
  // The rows as they are now, for several reads that must agree. Null if there are no snapshots.
  [[nodiscard]] virtual std::unique_ptr<const Backend> Snapshot() const { return nullptr; }
};

// Any thread may use it.
std::shared_ptr<const Backend> NewRocksDbBackend(std::shared_ptr<DatabaseLease> lease);

}  // namespace streambed
