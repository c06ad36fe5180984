// The process-wide account of what task stores hold outside RocksDB.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace streambed {

struct BufferBudget {
  std::atomic<int64_t> limit{0};
  // Everything: cached rows, uncommitted rows, and changelogs that wait to be written.
  std::atomic<int64_t> used{0};
  // The part that no commit has frozen yet, and that only a commit can make evictable.
  std::atomic<int64_t> open{0};

  static BufferBudget& Instance() {
    static BufferBudget budget;
    return budget;
  }

  [[nodiscard]] bool Exceeded() const {
    return used.load(std::memory_order_relaxed) > limit.load(std::memory_order_relaxed);
  }

  // Two generations can be alive at once, so each gets less than half.
  [[nodiscard]] bool NeedsCommit() const {
    return open.load(std::memory_order_relaxed) > limit.load(std::memory_order_relaxed) * 2 / 5;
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

}  // namespace streambed
