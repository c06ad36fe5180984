// Lets a thread tell, without a lock, whether the rows of a store's database may have changed.
#pragma once

#include <atomic>
#include <cstdint>

namespace streambed {

// A close counts as a write that never ends.
struct WriteCounts {
  std::atomic<uint64_t> begun{0};
  std::atomic<uint64_t> ended{0};
};

// Counts a write as running for as long as it lives.
class CountedWrite {
 public:
  explicit CountedWrite(WriteCounts& counts) : counts_(counts) { counts_.begun++; }
  CountedWrite(const CountedWrite&) = delete;
  CountedWrite& operator=(const CountedWrite&) = delete;
  ~CountedWrite() { counts_.ended++; }

 private:
  WriteCounts& counts_;
};

}  // namespace streambed
