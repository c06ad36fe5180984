#include "rocksdb/maintenance.h"

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "rocksdb/database.h"
#include "rocksdb/heap_trimmer.h"
#include "support/exit.h"
#include "support/failure.h"

namespace streambed {
namespace {

constexpr std::chrono::seconds kResumeInterval{1};

struct Signals {
  std::mutex mutex;
  std::condition_variable changed;
  bool crowded = false;
  bool stopped = false;
  // Held during a round, and for good once the process exits.
  std::mutex round;
};

// Never destroyed: the thread outlives static destructors.
Signals& TheSignals() {
  static auto* const signals = new Signals();
  return *signals;
}

void Raise(bool Signals::*flag) {
  Signals& signals = TheSignals();
  const std::lock_guard lock(signals.mutex);
  signals.*flag = true;
  signals.changed.notify_one();
}

std::list<Lease> LeaseWritable() {
  std::list<Lease> leases;
  for (const std::shared_ptr<Database>& database : Database::All()) {
    try {
      if (!database->read_only()) leases.emplace_back(database);
    } catch (const Failure&) {
      continue;  // It is closing, which flushes it.
    }
  }
  return leases;
}

// When a write buffer manager is full, RocksDB flushes only the database being written, however
// little that holds. So this flushes the largest memtables until the manager is half full, where
// RocksDB stops forcing flushes.
void RelieveManagers(const std::list<Lease>& leases) {
  std::multimap<uint64_t, const Lease*, std::greater<>> by_size;
  for (const Lease& lease : leases) {
    const rocksdb::WriteBufferManager& manager = lease.manager();
    uint64_t bytes = 0;
    if (manager.memory_usage() > manager.buffer_size() / 4 * 3 &&
        lease.db().GetAggregatedIntProperty(rocksdb::DB::Properties::kCurSizeActiveMemTable,
                                            &bytes)) {
      by_size.emplace(bytes, &lease);
    }
  }
  for (const auto& [bytes, lease] : by_size) {
    const rocksdb::WriteBufferManager& manager = lease->manager();
    if (manager.mutable_memtable_memory_usage() >= manager.buffer_size() / 2) {
      lease->Flush(/*wait=*/false).PermitUncheckedError();  // Its next write reports a failure.
    }
  }
}

[[noreturn]] void Maintain() {
  using Clock = std::chrono::steady_clock;
  Signals& signals = TheSignals();
  Clock::time_point resume_at;
  for (;;) {
    bool resume = false;
    {
      std::unique_lock lock(signals.mutex);
      signals.changed.wait(lock, [&] { return signals.crowded || signals.stopped; });
      signals.changed.wait_until(lock, resume_at, [&] { return signals.crowded; });
      signals.crowded = false;
      resume = Clock::now() >= resume_at && std::exchange(signals.stopped, false);
    }
    const std::lock_guard round(signals.round);
    const std::list<Lease> leases = LeaseWritable();
    RelieveManagers(leases);
    if (!resume) continue;
    for (const Lease& lease : leases) {
      if (!lease.Resume()) Raise(&Signals::stopped);
    }
    resume_at = Clock::now() + kResumeInterval;
  }
}

#ifndef _WIN32
// process.exit() closes nothing. This flushes what was written without the write-ahead log.
void StopBackgroundWork() {
  TheSignals().round.lock();
  for (const auto& database : Database::All()) database->FlushForExit(/*halt=*/true);
}
#endif

}  // namespace

void StartMaintenance() {
  static std::once_flag once;
  std::call_once(once, [] {
    std::thread(Maintain).detach();
    StartHeapTrimmer();
#ifndef _WIN32
    AtExit(StopBackgroundWork);
#endif
  });
}

void FlushEveryDatabase() {
  for (const auto& database : Database::All()) database->FlushForExit(/*halt=*/false);
}

void Watcher::OnMemTableSealed(const rocksdb::MemTableInfo& /*info*/) { Raise(&Signals::crowded); }

// Replaces RocksDB's own recovery, which retries only every five seconds, and which a flush or a
// close cannot hurry.
void Watcher::OnErrorRecoveryBegin(rocksdb::BackgroundErrorReason /*reason*/, rocksdb::Status error,
                                   bool* auto_recovery) {
  if (error.severity() != rocksdb::Status::kHardError) return;
  *auto_recovery = false;
  recovered = false;
  stopped = true;
  Raise(&Signals::stopped);
}

void Watcher::OnErrorRecoveryEnd(const rocksdb::BackgroundErrorRecoveryInfo& info) {
  if (info.new_bg_error.ok()) recovered = true;
}

}  // namespace streambed
