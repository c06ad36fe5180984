// The process-wide account of what task stores hold outside RocksDB.
#pragma once

#include <algorithm>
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
  // By what factor `open` grows while caches are flushed into the stores below them. No commit can
  // come in the middle of that, so room is left for it. The first is a guess that fits suppress().
  std::atomic<double> flush_growth{4};

  static BufferBudget& Instance() {
    static BufferBudget budget;
    return budget;
  }

  [[nodiscard]] bool Exceeded() const {
    return used.load(std::memory_order_relaxed) > limit.load(std::memory_order_relaxed);
  }

  // Two generations can be alive at once, so each gets less than half.
  [[nodiscard]] double GenerationBytes() const {
    return static_cast<double>(limit.load(std::memory_order_relaxed)) * 2 / 5;
  }

  [[nodiscard]] double OpenBytes() const {
    return static_cast<double>(open.load(std::memory_order_relaxed));
  }

  [[nodiscard]] bool NeedsCommit() const {
    return OpenBytes() * flush_growth.load(std::memory_order_relaxed) > GenerationBytes();
  }

  // Learns from a flush that began with `before` open bytes. A small one says nothing of a full
  // one.
  void NoteFlush(double before) {
    constexpr double kMostGrowth = 64;
    const double after = OpenBytes();
    const double expected = flush_growth;
    if (before <= 0 || std::max(after, before * expected) < GenerationBytes() / 8) return;
    flush_growth = std::clamp(std::max(after / before, expected / 2), 1.0, kMostGrowth);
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
