// Accounts for the memory that task stores hold outside RocksDB: caches and uncommitted writes.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace streambed {

// The totals of the whole process, which every thread updates.
struct BufferBudget {
  std::atomic<int64_t> limit{0};
  // Everything: cached rows, uncommitted rows, and changelogs that wait to be written.
  std::atomic<int64_t> used{0};
  // The open and frozen generations of all accounts. Only a commit can make these evictable.
  std::atomic<int64_t> uncommitted{0};
  // How many accounts have an open store.
  std::atomic<int64_t> live_accounts{0};

  static BufferBudget& Instance() {
    static BufferBudget budget;
    return budget;
  }

  [[nodiscard]] bool Exceeded() const {
    return used.load(std::memory_order_relaxed) > limit.load(std::memory_order_relaxed);
  }
};

// One owner's part of a counter of the budget, given back when it is destroyed.
class Charge {
 public:
  explicit Charge(std::atomic<int64_t>& counter) : counter_(counter) {}
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() { Set(0); }

  [[nodiscard]] size_t bytes() const { return bytes_; }

  void Set(size_t bytes) {
    if (bytes == bytes_) return;
    counter_.fetch_add(static_cast<int64_t>(bytes) - static_cast<int64_t>(bytes_),
                       std::memory_order_relaxed);
    bytes_ = bytes;
  }

  void Add(size_t bytes) { Set(bytes_ + bytes); }
  void Remove(size_t bytes) { Set(bytes_ - bytes); }

 private:
  std::atomic<int64_t>& counter_;
  size_t bytes_ = 0;
};

// The uncommitted writes of the stores that commit together: those of one processing loop. It tells
// the loop when to commit early. Only that loop's thread uses it.
//
// The accounts that have an open store divide the process's limit equally. An account is judged by
// its own writes, because its commit frees nobody else's memory. So an app that is full and waits
// for its broker keeps its share, and costs the other apps nothing more.
//
// Shares shrink when another app starts, but a stalled app cannot give back what it already holds.
// Until it does, the others are limited to the room that is left. They always keep a quarter of
// their share, so that they make progress even if that exceeds the limit by a little.
class BufferAccount {
 public:
  [[nodiscard]] size_t open_bytes() const { return open_bytes_; }

  [[nodiscard]] bool NeedsCommit() const;

  // Learns the growth factor from a flush of the caches that began with `before` open bytes.
  void NoteFlush(double before);

  // Sets the size of the rows that JavaScript keeps decoded, for which cached rows are evicted.
  // Returns whether they are within their part of the account's share.
  bool ChargeDecoded(size_t bytes);

 private:
  friend class GenerationCharge;

  // The size that one generation of this account may reach.
  [[nodiscard]] double GenerationBytes() const;

  size_t store_count_ = 0;
  size_t open_bytes_ = 0;
  // The open and the frozen generation.
  Charge uncommitted_{BufferBudget::Instance().uncommitted};
  Charge decoded_{BufferBudget::Instance().used};
  // The factor by which the open bytes grow while caches are flushed into the stores downstream.
  // No commit can interrupt a flush, so the commit must begin early enough to leave room for it.
  // The first value is a guess that fits a windowed aggregate followed by suppress().
  double flush_growth_ = 4;
};

// One store's part of its account: what its generations take at their peak, during their commit.
// It shares the ownership of the account, so they may be closed or collected in any order.
class GenerationCharge {
 public:
  // A store that is only read has no account, and takes no share of the limit.
  explicit GenerationCharge(std::shared_ptr<BufferAccount> account);
  GenerationCharge(const GenerationCharge&) = delete;
  GenerationCharge& operator=(const GenerationCharge&) = delete;
  ~GenerationCharge();

  // Adds to the open generation.
  void Add(size_t bytes) {
    if (!account_) return;
    open_bytes_ += bytes;
    account_->open_bytes_ += bytes;
    account_->uncommitted_.Add(bytes);
  }

  // These follow the BufferedStore's methods of the same names.
  void Freeze();
  void Settle();
  void Discard();

 private:
  std::shared_ptr<BufferAccount> account_;
  size_t open_bytes_ = 0;
  size_t frozen_bytes_ = 0;
};

}  // namespace streambed
