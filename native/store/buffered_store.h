// One partition of a store: a write buffer and record cache in front of its backend.
//
// The writes between two commits are a generation. A commit flushes the cache (TakeChanges),
// freezes the open generation, applies its changelog to the backend on another thread, and calls
// Settle. Rows stay in memory until then, so reads never depend on how far that thread has come.
//
// Its methods take and return the changelog's keys. The Layout says how those are stored.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "store/asked_windows.h"
#include "store/backend.h"
#include "store/buffer_budget.h"
#include "store/change_queue.h"
#include "store/changelog.h"
#include "store/committed_rows.h"
#include "store/layout.h"
#include "store/recent_rows.h"
#include "store/recent_sessions.h"
#include "store/row_buffer.h"
#include "store/selection.h"
#include "store/store_neighbours.h"

namespace streambed {

struct CacheCounters {
  uint64_t hits = 0;
  uint64_t misses = 0;
  // The keys that were looked for in the backend.
  uint64_t loads = 0;
};

class BufferedStore {
 public:
  struct Options {
    Layout layout;
    bool caching;
    int32_t partition;
    // The packed headers of every changelog record except a tombstone.
    std::string headers;
    // Instead, every changelog record gets the headers of its put. Not with caching.
    bool copies_headers = false;
    // Every write to the backend is announced with BeginWrite, so committed rows may be cached.
    bool sees_writes = false;
    // They may also be cached if another thread writes the backend, and counts its writes here.
    std::shared_ptr<const WriteCounts> writes_elsewhere = nullptr;
  };

  // A put with this as its partition adds its value, a Long, to the stored one. The sum has the
  // later of the two timestamps, unless the stored one is in the future.
  static constexpr int32_t kAddition = -2;
  // As kAddition, but the sum also keeps a stored timestamp that is in the future.
  static constexpr int32_t kTrustingAddition = -4;
  // A put with this as its partition changes nothing. It logs a window or session again, or else
  // the key's versions that end after the put's timestamp. The last record gets the put's headers.
  static constexpr int32_t kRepeat = -3;
  // A put with this as its partition adds the items of its value, a list in the format of Java's
  // ListValueStore, to the stored list. A long list is logged only once for each generation.
  static constexpr int32_t kListAppend = -5;
  // A delete with this as its partition does nothing, and is not logged, unless the key has a row.
  static constexpr int32_t kDeleteIfPresent = -6;
  // A record with this as its partition is no put. From it on, rows are hidden and dropped as if
  // the store's time were no later than its timestamp.
  static constexpr int32_t kTimeLimit = -7;

  // Set during a call from JavaScript. A user's backend may use other stores in the middle of that
  // call, and those must not evict this one's rows.
  bool is_in_use = false;

  BufferedStore(std::shared_ptr<const Backend> backend, std::shared_ptr<StoreNeighbours> neighbours,
                std::shared_ptr<BufferAccount> account, Options options);
  BufferedStore(const BufferedStore&) = delete;
  BufferedStore& operator=(const BufferedStore&) = delete;
  ~BufferedStore();

  [[nodiscard]] const std::shared_ptr<const Backend>& backend() const { return backend_; }
  [[nodiscard]] const Layout& layout() const { return options_.layout; }
  [[nodiscard]] const CacheCounters& counters() const { return counters_; }
  // How many rows in memory all selections have looked at.
  [[nodiscard]] uint64_t visits() const {
    return rows_.visits() + (recent_ ? recent_->visits() : 0);
  }
  [[nodiscard]] size_t cache_bytes() const {
    return rows_.bytes() + (recent_ ? recent_->bytes() : 0) + (sessions_ ? sessions_->bytes() : 0) +
           (committed_ ? committed_->bytes() : 0);
  }

  // From now on TakeChanges follows each change with a record that has its old value.
  void KeepOldValues() { keeps_old_values_ = true; }
  // Call it before any write, if reads will use kForwarded.
  void KeepForwardedValues() { keeps_forwarded_values_ = true; }

  // The stored bytes, valid until the next call to any store of this thread.
  NullableBytes Get(std::string_view key, ReadMode mode);

  // Loads the keys of a packed batch's first records into the cache, and returns how many reads
  // may pass before that is worth doing again.
  size_t ReadAhead(std::string_view batch);

  // One page, valid until the next call.
  std::string_view Select(const Selection& selection);

  // As SelectAhead, and valid until the next call.
  std::string_view RowsAhead(int64_t time, std::string_view after);

  // The latest window start, session end or version that was put, or -1.
  int64_t Time(ReadMode mode);

  // The backend has dropped all windows, sessions and history whose time is before this.
  int64_t DroppedBefore();

  // The time by which the backend's rows have expired, or -1. Reads with kCommitted go by it.
  int64_t ExpiryTime();

  // The size of the open generation's changelog.
  [[nodiscard]] size_t LoggedBytes() const { return open_log_->bytes(); }

  // Applies a packed batch. For its last record, a versioned store returns when the next version
  // begins, kPutLatest or kPutRejected. If it fails, writes may be lost, so the store refuses to
  // freeze until Discard.
  int64_t Put(std::string_view batch);

  // Moves the cache's oldest changes to the changelog, and returns them as a packed batch with
  // the context of their last writes. It is empty once the cache is flushed. Deletes of keys that
  // the store did not hold are left out, unless `every_delete`.
  std::string TakeChanges(size_t max_bytes, bool every_delete);

  // Ends the open generation. The cache must be flushed, and the last frozen one settled.
  void Freeze();
  [[nodiscard]] const std::shared_ptr<const Changelog>& frozen() const;

  // Call it before the changelog is applied to the backend, and hold the result until it has been.
  std::shared_ptr<void> BeginWrite(const Changelog& changelog) {
    return committed_ ? committed_->BeginWrite(changelog) : nullptr;
  }

  // Call it once the backend has the frozen generation, whose rows may then be evicted.
  void Settle();

  // Forgets all that the backend does not have.
  void Discard();

  void ReleaseCursor() { rows_.ReleaseCursor(); }

 private:
  // The store's clock as the task sees it.
  struct TaskClock {
    int64_t time;
    // The latest time in the changelog. It is behind `time` until the cache is flushed and frozen.
    int64_t logged_time;
    uint32_t sequence;
    // An older duplicate at or before this time may already have the next sequence number.
    int64_t reused_until;
    // The cache has no rows before this segment.
    int64_t first_cached_segment = 0;
  };

  TaskClock& clock();
  int64_t& uncached_until();
  // Whether the backend may have a key that the cache lacks. If not, a lookup is spared.
  bool MayBeStored(std::string_view key);
  size_t ReadWindowsAhead(std::string_view batch);
  NullableBytes GetCommitted(std::string_view row_key);
  void BufferRecentRows();
  // Turns an addition into the put of its sum, whose bytes are `sum`.
  void AddStored(PackedRecord& record, uint64_t& sum);
  int64_t PutRecord(const PackedRecord& record);
  void AppendToList(PackedRecord record);
  void LogLongLists();
  void PutDuplicate(PackedRecord record);
  int64_t PutVersioned(const PackedRecord& record);
  void RepeatWindow(PackedRecord record);
  void RepeatVersions(const PackedRecord& record);
  // Logs the key's latest version again. If that can be a delete, `known_time` is the time of one
  // of the key's versions, and otherwise kPutLatest.
  void RepeatLatest(PackedRecord record, int64_t known_time);
  void LogWithHeader(PackedRecord record, int64_t next_time);
  NullableBytes ValueBefore(const Change& change);
  void RememberChange(Row& row, std::optional<NullableBytes> old_value, const PackedRecord& record);
  void Log(PackedRecord record);
  void LogNow(const PackedRecord& record);
  friend class StoreNeighbours;
  [[nodiscard]] size_t EvictableBytes() const;
  bool Evict();
  void MakeRoom();

  std::shared_ptr<const Backend> backend_;
  std::shared_ptr<StoreNeighbours> neighbours_;
  Options options_;
  bool keeps_old_values_ = false;
  bool keeps_forwarded_values_ = false;
  bool has_lost_writes_ = false;

  RowBuffer rows_;
  ChangeQueue changes_;
  std::optional<TaskClock> clock_;
  // With duplicates and no index, rows are put here, and into `rows_` only when a read needs them.
  std::optional<RecentRows> recent_;
  // Only a session store has them.
  std::optional<RecentSessions> sessions_;
  std::optional<CommittedRows> committed_;
  // The cache has all of the backend's rows with a later time. Rows without a window have time 0.
  std::optional<int64_t> uncached_until_;
  // Whether a read has gone to the backend since the last ReadAhead.
  bool has_missed_ = false;
  AskedWindows asked_windows_;
  std::shared_ptr<Changelog> open_log_ = std::make_shared<Changelog>();
  std::shared_ptr<const Changelog> frozen_log_;

  GenerationCharge generation_charge_;
  Charge changes_charge_{BufferBudget::Instance().used};
  CacheCounters counters_;
  std::string key_scratch_;
  std::string duplicate_scratch_;
  std::string value_scratch_;
  std::string page_;
};

}  // namespace streambed
