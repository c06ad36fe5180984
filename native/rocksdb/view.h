// What a JavaScript handle to a database stands for. Only its own thread touches a View.
#pragma once

#include <napi.h>
#include <rocksdb/snapshot.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "rocksdb/box.h"
#include "rocksdb/database.h"

namespace streambed {

// What all the views from one open() or attach() share.
struct Session {
  std::shared_ptr<Database> database;  // Null once an attached session has closed.
  bool attached;
};

// A column family, as it is now or in a snapshot.
struct View {
  std::shared_ptr<Session> session;
  rocksdb::ColumnFamilyHandle* family;
  std::shared_ptr<Resource<rocksdb::ManagedSnapshot>> snapshot;
};

inline View& ToView(const Napi::Value& value) { return Unbox<View>(value, "The database"); }

// Keeps what a view refers to alive during one operation, which may move to another thread.
struct Access {
  explicit Access(const View& view)
      : lease(view.session->database),
        family(view.family),
        snapshot(view.snapshot ? view.snapshot->Get(lease, "snapshot") : nullptr) {}

  [[nodiscard]] rocksdb::ReadOptions read_options() const {
    rocksdb::ReadOptions options;
    if (snapshot) options.snapshot = snapshot->snapshot();
    return options;
  }

  Lease lease;
  rocksdb::ColumnFamilyHandle* family;
  std::shared_ptr<rocksdb::ManagedSnapshot> snapshot;
};

inline Access ToWriteAccess(const Napi::Value& value) {
  const View& view = ToView(value);
  Access access(view);
  if (view.session->attached || view.snapshot || access.lease.database()->read_only()) {
    throw Failure("INVALID_STATE", "The database is open for reading only");
  }
  return access;
}

inline std::optional<std::string> ToUpperBound(const Napi::Value& value) {
  if (value.IsUndefined()) return std::nullopt;
  return std::string(ToBytes(value, "The upper bound"));
}

inline std::string_view CheckSize(std::string_view bytes, size_t limit, const char* what) {
  if (bytes.size() > limit) {
    throw Failure("TOO_LARGE", std::string(what) + " has " + std::to_string(bytes.size()) +
                                   " bytes, and the limit is " + std::to_string(limit));
  }
  return bytes;
}

inline std::string_view CheckKey(std::string_view key) {
  return CheckSize(key, kMaxKeyBytes, "The key");
}

}  // namespace streambed
