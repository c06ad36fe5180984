// One thread for the process, which does what RocksDB leaves undone between databases: it flushes
// the idle ones when they crowd a shared write buffer manager, and resumes those that a full disk
// has stopped.
#pragma once

#include <rocksdb/listener.h>

#include <atomic>

namespace streambed {

// Starts the thread, once. Also arranges for background work to end before the process exits.
void StartMaintenance();

// For Windows, which kills a process's other threads before it runs a library's exit handlers. A
// flush from those would wait for ever, so JavaScript calls this while the threads still live.
void FlushEveryDatabase();

// Listens to one database, and wakes the thread.
class Watcher : public rocksdb::EventListener {
 public:
  void OnMemTableSealed(const rocksdb::MemTableInfo& info) override;
  void OnErrorRecoveryBegin(rocksdb::BackgroundErrorReason reason, rocksdb::Status error,
                            bool* auto_recovery) override;
  void OnErrorRecoveryEnd(const rocksdb::BackgroundErrorRecoveryInfo& info) override;

  // Whether writes fail for a retriable cause, and nobody is trying to resume them.
  std::atomic<bool> stopped = false;
  // Whether RocksDB has cleared the last such error.
  std::atomic<bool> recovered = false;
};

}  // namespace streambed
