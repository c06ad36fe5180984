// Notes which windows a task has read lately. Records that follow each other mostly fall into the
// same windows, so those are the ones in which to read the next records' keys ahead.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace streambed {

class AskedWindows {
 public:
  struct Forecast {
    // The windows that most records have read, and in which the cache has lacked a row.
    std::vector<int64_t> starts;
    size_t reads_per_record = 1;
  };

  void Note(int64_t start, bool was_missing) {
    reads_++;
    for (Window& window : windows_) {
      if (window.start != start) continue;
      window.reads++;
      window.was_missing = window.was_missing || was_missing;
      return;
    }
    if (windows_.size() < kMostWindows) windows_.push_back({start, 1, was_missing});
  }

  // Judges the reads since the last call, and forgets them. `offset` is the current record's.
  Forecast Take(int64_t offset) {
    const int64_t last_offset = std::exchange(offset_, offset);
    Forecast forecast;
    if (offset > last_offset) {
      const uint64_t records = static_cast<uint64_t>(offset) - static_cast<uint64_t>(last_offset);
      forecast.reads_per_record = std::clamp<size_t>(reads_ / records, 1, kMostWindows);
      for (const Window& window : windows_) {
        if (window.was_missing && window.reads > records / 2)
          forecast.starts.push_back(window.start);
      }
    }
    windows_.clear();
    reads_ = 0;
    return forecast;
  }

 private:
  static constexpr size_t kMostWindows = 16;

  struct Window {
    int64_t start;
    size_t reads;
    bool was_missing;
  };

  std::vector<Window> windows_;
  size_t reads_ = 0;
  int64_t offset_ = INT64_MAX;
};

}  // namespace streambed
