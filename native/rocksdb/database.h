// An open RocksDB database and the rules of its lifetime. Any thread may use all of this.
#pragma once

#include <rocksdb/db.h>
#include <rocksdb/statistics.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "rocksdb/budget.h"
#include "rocksdb/file_lock.h"
#include "rocksdb/lease.h"

namespace streambed {

class Watcher;

struct OpenRequest {
  std::string directory;  // Empty for a database in memory.
  std::vector<std::string> option_strings;
  std::vector<std::string> families;
  MemorySources memory;
  rocksdb::StatsLevel statistics_level = rocksdb::kExceptTimers;
  bool read_only = false;
};

enum class MergeKind : uint8_t { kNone, kAdd, kOther };

// RocksDB is reached only through a Lease. Closing refuses new leases, waits for the others, and
// destroys every iterator and snapshot before the database. Dropping the last pointer closes too.
class Database {
 public:
  static std::shared_ptr<Database> Open(OpenRequest request);
  // Null if there is no such database any more.
  static std::shared_ptr<Database> Find(uint64_t id);
  static std::vector<std::shared_ptr<Database>> All();

  explicit Database(OpenRequest request);
  ~Database();
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  Database(Database&&) = delete;
  Database& operator=(Database&&) = delete;

  // Refuses new leases, and tells whether the last one is gone.
  bool BeginClose();
  // Flushes and closes, whatever status it returns. BeginClose must have returned true.
  rocksdb::Status FinishClose();
  // Flushes for a process that is about to end, even if a close has begun and is still waiting.
  // With `halt`, background work also ends for good.
  void FlushForExit(bool halt);

  // Takes charge of an iterator or snapshot, until Drop, DropAll for its `holder`, or the close.
  uint64_t Keep(std::shared_ptr<void> resource, const void* holder);
  void Drop(uint64_t key);
  void DropAll(const void* holder);

  [[nodiscard]] uint64_t id() const { return id_; }
  [[nodiscard]] bool read_only() const { return read_only_; }
  [[nodiscard]] bool in_memory() const { return in_memory_; }
  [[nodiscard]] MergeKind merge_kind() const { return merge_kind_; }
  std::atomic<int64_t>& open_iterators() { return open_iterators_; }
  [[nodiscard]] const std::shared_ptr<WriteCounts>& writes() const { return writes_; }

 private:
  friend class Lease;

  struct Kept {
    std::shared_ptr<void> resource;
    const void* holder;
  };

  // The top bit of `leases_`.
  static constexpr uint64_t kClosing = uint64_t{1} << 63;

  rocksdb::Status OpenFamilies(const OpenRequest& request, const rocksdb::Options& options);
  rocksdb::Status OpenBesideWriter(const OpenRequest& request, rocksdb::Options options);
  bool Resume();
  rocksdb::Status Flush(bool wait);
  rocksdb::Status CloseFamilies();

  const uint64_t id_;
  const bool read_only_;
  const bool in_memory_;
  MergeKind merge_kind_ = MergeKind::kNone;
  std::atomic<uint64_t> leases_ = 0;
  std::atomic<int64_t> open_iterators_ = 0;
  std::shared_ptr<WriteCounts> writes_ = std::make_shared<WriteCounts>();

  std::unique_ptr<FileLock> lock_;
  Reservation charge_;
  std::unique_ptr<rocksdb::Env> memory_env_;
  std::shared_ptr<Watcher> watcher_;
  std::shared_ptr<rocksdb::Statistics> statistics_;
  std::shared_ptr<rocksdb::WriteBufferManager> manager_;
  std::unique_ptr<rocksdb::DB> db_;
  std::vector<rocksdb::ColumnFamilyHandle*> families_;

  std::mutex close_mutex_;
  std::mutex resume_mutex_;
  std::mutex kept_mutex_;
  std::map<uint64_t, Kept> kept_;
  uint64_t last_key_ = 0;
};

[[noreturn]] void RefuseClosed(const char* what);

class Lease final : public DatabaseLease {
 public:
  // Throws CLOSED if the database is null or closing.
  explicit Lease(std::shared_ptr<Database> database) : database_(std::move(database)) {
    if (!database_) RefuseClosed("database");
    if ((database_->leases_.fetch_add(1) & Database::kClosing) != 0) {
      --database_->leases_;
      RefuseClosed("database");
    }
  }
  Lease(const Lease& other) : database_(other.database_) { ++database_->leases_; }
  Lease& operator=(const Lease&) = delete;
  ~Lease() override { --database_->leases_; }

  [[nodiscard]] rocksdb::DB& db() const override { return *database_->db_; }
  [[nodiscard]] rocksdb::ColumnFamilyHandle* Family(const std::string& name) const override;
  [[nodiscard]] WriteCounts& writes() const override { return *database_->writes_; }

  [[nodiscard]] const std::shared_ptr<Database>& database() const { return database_; }
  [[nodiscard]] const auto& families() const { return database_->families_; }
  [[nodiscard]] rocksdb::Statistics& statistics() const { return *database_->statistics_; }
  [[nodiscard]] rocksdb::WriteBufferManager& manager() const { return *database_->manager_; }

  // Lets writes go on, if a full disk stopped them and there is room again. False if it is worth
  // trying again later.
  [[nodiscard]] bool Resume() const { return database_->Resume(); }
  // Flushes every family as one.
  [[nodiscard]] rocksdb::Status Flush(bool wait) const { return database_->Flush(wait); }

 private:
  std::shared_ptr<Database> database_;
};

// JavaScript's hold on an iterator or snapshot, which the database owns.
template <typename T>
class Resource {
 public:
  Resource(const Lease& lease, const std::shared_ptr<T>& resource, const void* holder)
      : database_(lease.database()), resource_(resource), key_(database_->Keep(resource, holder)) {}
  ~Resource() { Close(); }
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  Resource(Resource&&) = delete;
  Resource& operator=(Resource&&) = delete;

  void Close() {
    resource_.reset();
    if (database_) std::exchange(database_, nullptr)->Drop(key_);
  }

  // Null once closed.
  [[nodiscard]] const std::shared_ptr<Database>& database() const { return database_; }

  // The caller must drop the result before the lease.
  [[nodiscard]] std::shared_ptr<T> Get(const Lease& /*lease*/, const char* what) const {
    std::shared_ptr<T> resource = resource_.lock();
    if (!resource) RefuseClosed(what);
    return resource;
  }

 private:
  std::shared_ptr<Database> database_;
  std::weak_ptr<T> resource_;
  uint64_t key_;
};

}  // namespace streambed
