#include "rocksdb/heap_trimmer.h"

#include <cstddef>
#include <fstream>

#include "rocksdb/budget.h"

#ifdef __GLIBC__
#include <malloc.h>
#include <unistd.h>
#endif

namespace streambed {

#ifdef __GLIBC__
namespace {

// About what Node itself takes.
constexpr size_t kRuntimeBytes = size_t{96} << 20;
constexpr int kRestPerTrim = 10;

size_t ResidentBytes() {
  size_t mapped_pages = 0;
  size_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

}  // namespace
#endif

void HeapTrimmer::TrimIfWorthwhile() {
#ifdef __GLIBC__
  const auto started_at = std::chrono::steady_clock::now();
  if (started_at < next_at_ || ResidentBytes() < CurrentBudget().total + kRuntimeBytes) return;
  malloc_trim(0);
  next_at_ = started_at + (std::chrono::steady_clock::now() - started_at) * kRestPerTrim;
#endif
}

}  // namespace streambed
