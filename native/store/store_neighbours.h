// Keeps the stores' caches within the process's budget.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace streambed {

class BufferedStore;

// The stores of one thread, which evict each other's cached rows. No other thread may touch them,
// so a thread that must evict says how much it has left, and those that cache more follow.
class StoreNeighbours {
 public:
  std::vector<BufferedStore*> stores;

  // Evicts until the budget is met. Of the stores that are in a call, only `caller` may lose rows.
  void MakeRoom(const BufferedStore* caller);

  // If another thread has had to evict since the last call, gives up half of what this thread
  // caches beyond that one. Call it now and then, also while the thread is idle.
  void ShareRoom();

 private:
  struct Survey {
    BufferedStore* largest = nullptr;
    size_t total_bytes = 0;
  };

  [[nodiscard]] Survey SurveyCaches(const BufferedStore* caller) const;

  uint64_t shortages_seen_ = 0;
};

}  // namespace streambed
