#include "store/store_neighbours.h"

#include <mutex>
#include <utility>

#include "store/buffer_budget.h"
#include "store/buffered_store.h"

namespace streambed {
namespace {

// The latest time that a thread had to evict.
struct Shortage {
  uint64_t number = 0;
  const StoreNeighbours* thread = nullptr;
  size_t cached_bytes = 0;
};

std::mutex shortage_mutex;
Shortage shortage;

}  // namespace

// The store that caches most is evicted from first, so that an idle one cannot hold the budget.
void StoreNeighbours::MakeRoom(const BufferedStore* caller) {
  Survey survey = SurveyCaches(caller);
  while (survey.largest != nullptr && survey.largest->Evict() &&
         BufferBudget::Instance().Exceeded()) {
    survey = SurveyCaches(caller);
  }
  const std::scoped_lock lock(shortage_mutex);
  shortage = {shortage.number + 1, this, survey.total_bytes};
}

void StoreNeighbours::ShareRoom() {
  Shortage latest;
  {
    const std::scoped_lock lock(shortage_mutex);
    latest = shortage;
  }
  if (std::exchange(shortages_seen_, latest.number) == latest.number || latest.thread == this) {
    return;
  }
  Survey survey = SurveyCaches(nullptr);
  const size_t kept_bytes = (survey.total_bytes + latest.cached_bytes) / 2;
  while (survey.total_bytes > kept_bytes && survey.largest->Evict()) {
    survey = SurveyCaches(nullptr);
  }
}

StoreNeighbours::Survey StoreNeighbours::SurveyCaches(const BufferedStore* caller) const {
  Survey survey;
  size_t most = 0;
  for (BufferedStore* store : stores) {
    const bool is_paused = store != caller && store->is_in_use;
    const size_t bytes = is_paused ? 0 : store->EvictableBytes();
    survey.total_bytes += bytes;
    if (bytes <= most) continue;
    survey.largest = store;
    most = bytes;
  }
  return survey;
}

}  // namespace streambed
