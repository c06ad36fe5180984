// The latest rows of a window store with duplicates, in the order of their puts and chained by key.
// A join reads them here, where RocksDB would need a seek for each record.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "store/buffer_budget.h"

namespace streambed {

class RecentRows {
 public:
  // The views are valid until a row is added or freed.
  struct Entry {
    std::string_view key;  // As in the changelog.
    std::string_view stored;
    int64_t time;
  };

  // The store has no row later than `stored_time` yet.
  explicit RecentRows(int64_t stored_time) : missing_until_(stored_time) {}

  // Returns the bytes that it takes.
  size_t Add(const Entry& entry);

  // Sets `found` to the rows of a key, without any window, whose times are in [from, to], in the
  // order of their keys. False if some may be missing, or if RocksDB would find them sooner.
  bool Find(std::string_view user_key, int64_t from, int64_t to, std::vector<Entry>& found);
  // How many rows all calls of Find have looked at.
  [[nodiscard]] uint64_t visits() const { return visits_; }

  // Passes each row that the backend may lack to `take`, once.
  void TakeUnwritten(const std::function<void(const Entry&)>& take);

  void Freeze() { frozen_end_ = End(); }
  // The backend now has the frozen rows, and those before `horizon` are of no more use.
  void Settle(int64_t horizon);

  [[nodiscard]] size_t bytes() const { return charge_.bytes(); }
  [[nodiscard]] size_t EvictableBytes() const;
  // Frees the oldest rows that the backend has. Returns whether there were any.
  bool Evict();

 private:
  // A block's number and an offset in it, so that later rows have higher ones. 0 is none.
  using Position = uint64_t;

  // It has the time so that a walk need not touch the first row that is too old.
  struct Link {
    Position position = 0;
    // The latest time of that row and of all before it in its bucket.
    int64_t latest_time = -1;
  };

  // It is followed by the key and the value.
  struct Header {
    // To the row before it in its bucket.
    Link previous;
    int64_t time;
    uint32_t hash;
    uint32_t key_size;
    uint32_t stored_size;
  };

  struct Block {
    std::string bytes;
    int64_t latest_time = -1;
    size_t rows = 0;
  };

  [[nodiscard]] Position Begin() const;
  [[nodiscard]] Position End() const;
  [[nodiscard]] const char* At(Position position) const;
  [[nodiscard]] Header HeaderAt(Position position) const;
  [[nodiscard]] Entry EntryAt(Position position, const Header& header) const;
  template <typename Visit>
  void ForEachFrom(Position from, Visit&& visit);
  // Puts the row at the head of its bucket, and writes its header.
  void Chain(Position position, Header header);
  void Rechain(size_t buckets);

  std::deque<Block> blocks_;
  uint64_t first_block_ = 1;
  size_t rows_ = 0;
  // The latest row of each bucket. Eviction unlinks nothing: a chain ends at its first freed row.
  std::vector<Link> heads_;
  // Every row with a later time is here.
  int64_t missing_until_;
  Position taken_end_ = 0;
  Position frozen_end_ = 0;
  Position written_end_ = 0;
  uint64_t visits_ = 0;
  Charge charge_{BufferBudget::Instance().used};
};

}  // namespace streambed
