// The changes that the record cache has not forwarded yet: one for each row, ordered by last write.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "store/row_table.h"

namespace streambed {

struct Change {
  // What the store held before the row's first write since the last flush.
  enum class Before : uint8_t { kInRocksDb, kAbsent, kPresent };

  // These are allocated separately, because most changes need neither.
  struct Extras {
    std::string headers;
    std::string old_value;
  };

  Row* row = nullptr;
  int64_t timestamp = 0;
  int64_t offset = 0;
  int32_t origin = 0;
  Before before = Before::kInRocksDb;
  std::unique_ptr<Extras> extras;

  Extras& EnsureExtras() {
    if (!extras) extras = std::make_unique<Extras>();
    return *extras;
  }
};

class ChangeQueue {
 public:
  [[nodiscard]] bool empty() const { return live_ == 0; }

  // The row must have a change.
  [[nodiscard]] const Change& Of(const Row& row) const { return changes_[row.change]; }

  // The row's change, new if it had none, moved to the back.
  Change& Touch(Row& row) {
    if (row.change != Row::kNoChange && row.change + 1 == changes_.size()) return changes_.back();
    if (changes_.size() > live_ * 2 + kSlack) Compact();
    Change& change = changes_.emplace_back();
    if (row.change == Row::kNoChange) {
      live_++;
    } else {
      change = std::move(changes_[row.change]);
      changes_[row.change].row = nullptr;
    }
    change.row = &row;
    row.change = static_cast<uint32_t>(changes_.size() - 1);
    return change;
  }

  // The queue must not be empty.
  Change Pop() {
    while (changes_[front_].row == nullptr) front_++;
    if (front_ + kPrefetch < changes_.size()) __builtin_prefetch(changes_[front_ + kPrefetch].row);
    Change change = std::move(changes_[front_]);
    changes_[front_].row = nullptr;
    change.row->change = Row::kNoChange;
    if (--live_ == 0) Clear();
    return change;
  }

  // Leaves the rows' `change` as it is, so it is for an empty queue, or for rows about to be freed.
  void Clear() {
    if (changes_.capacity() > kSlack) changes_ = std::vector<Change>();
    changes_.clear();
    front_ = live_ = 0;
  }

 private:
  static constexpr size_t kSlack = 1024;
  static constexpr size_t kPrefetch = 8;

  void Compact() {
    size_t kept = 0;
    for (Change& change : changes_) {
      if (change.row == nullptr) continue;
      change.row->change = static_cast<uint32_t>(kept);
      if (&change != &changes_[kept]) changes_[kept] = std::move(change);
      kept++;
    }
    changes_.resize(kept);
    front_ = 0;
  }

  // A change that moved back leaves a gap, which has no row.
  std::vector<Change> changes_;
  size_t front_ = 0;
  size_t live_ = 0;
};

}  // namespace streambed
