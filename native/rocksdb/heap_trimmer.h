// glibc gives each thread an arena, which keeps the most that it ever held. Memtables, blocks and
// batches are made on whichever thread is free, so the arenas' sum far exceeds what is in use.
#pragma once

#include <chrono>

namespace streambed {

// Gives free pages back to the system. It does nothing with other allocators.
class HeapTrimmer {
 public:
  // Trims only while the process is larger than its budget explains, and for a small share of the
  // time.
  void TrimIfWorthwhile();

 private:
  std::chrono::steady_clock::time_point next_at_;
};

}  // namespace streambed
