// Spans of keys that are known to have no rows. A store that is used as a queue has a run of
// deleted rows at its front, and each scan would otherwise step over all of them again.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace streambed {

class Gaps {
 public:
  // The keys in [lower, upper).
  struct Gap {
    bool known = false;
    std::string lower;
    std::optional<std::string> upper;
  };

  // The gap that a scan from `key` can skip and then widen, or null.
  Gap* Reaching(std::string_view key) {
    for (size_t index = 0; index < gaps_.size(); index++) {
      Gap& gap = gaps_[index];
      if (!gap.known || key < gap.lower || (gap.upper && key > *gap.upper)) continue;
      if (index > 0) last_used_ = index;
      return &gap;
    }
    return nullptr;
  }

  // Begins an empty gap at `key`, in place of another.
  Gap& Begin(std::string_view key) {
    const bool is_lowest = !gaps_[0].known || key < gaps_[0].lower;
    if (!is_lowest) last_used_ = gaps_.size() - last_used_;
    Gap& gap = gaps_[is_lowest ? 0 : last_used_];
    gap.known = true;
    gap.upper = gap.lower = key;
    return gap;
  }

  // Call it for every row that is put.
  void NoteRow(std::string_view key) {
    if (!gaps_[0].known) return;
    for (Gap& gap : gaps_) {
      if (gap.known && key >= gap.lower && (!gap.upper || key < *gap.upper)) gap.upper = key;
    }
  }

 private:
  // The first is the lowest, so that no other scan displaces the store's front. The others are the
  // latest two, since an outer join sweeps each of its sides from another place.
  std::array<Gap, 3> gaps_;
  size_t last_used_ = 1;
};

}  // namespace streambed
