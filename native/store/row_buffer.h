// A backend's rows, overlaid with the writes that it does not have yet. Its keys are the Layout's.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "store/backend.h"
#include "store/gaps.h"
#include "store/row_table.h"

namespace streambed {

// Frees a scratch string that one large row has inflated.
inline void Recycle(std::string& scratch) {
  if (scratch.capacity() > size_t{1} << 20) std::string().swap(scratch);
}

// Bytes that it returns are valid until its next call.
class RowBuffer {
  struct KeyOrder {
    using is_transparent = void;
    bool operator()(const Row* left, const Row* right) const { return left->key() < right->key(); }
    bool operator()(const Row* left, std::string_view right) const { return left->key() < right; }
    bool operator()(std::string_view left, const Row* right) const { return left < right->key(); }
  };
  using SortedRows = std::set<const Row*, KeyOrder>;

 public:
  // The rows of a span. The buffer may be read meanwhile, but not written.
  class Cursor {
   public:
    Cursor(RowBuffer& buffer, const KeySpan& span);
    Cursor(const Cursor&) = delete;
    Cursor& operator=(const Cursor&) = delete;
    ~Cursor();

    [[nodiscard]] bool valid() const { return row_ != nullptr || stored_is_valid_; }
    [[nodiscard]] std::string_view key() const {
      return row_ != nullptr ? row_->key() : stored_->key();
    }
    [[nodiscard]] std::string_view value() const {
      return row_ != nullptr ? row_->value().value_or("") : stored_->value();
    }
    void Next();

   private:
    void Choose();

    RowBuffer& buffer_;
    bool reverse_;
    std::unique_ptr<Backend::Cursor> stored_;
    bool stored_is_valid_ = false;
    // The unwritten rows that are still to come.
    SortedRows::const_iterator first_{};
    SortedRows::const_iterator last_{};
    const Row* row_ = nullptr;
  };

  enum GapOf : uint8_t { kRows, kIndex };

  explicit RowBuffer(const Backend& backend) : backend_(backend) {}

  [[nodiscard]] size_t bytes() const { return table_.bytes(); }
  [[nodiscard]] const std::vector<Row*>& open_rows() const { return open_rows_; }
  // What the rows of the open generation take.
  [[nodiscard]] size_t open_bytes() const { return open_bytes_; }

  // How many unwritten rows, deleted or not, all cursors have looked at.
  [[nodiscard]] uint64_t visits() const { return visits_; }

  Row* Find(std::string_view key) { return table_.Find(key); }
  NullableBytes ReadBackend(std::string_view key);
  // Reads a row without caching it.
  NullableBytes Peek(std::string_view key);
  // Caches a key that `Find` missed.
  NullableBytes Load(std::string_view key) { return table_.Insert(key, ReadBackend(key))->value(); }
  // Removes the cached keys from the list, so that `LoadSome` can cache the others.
  void KeepMissing(std::vector<std::string_view>& keys) { table_.KeepMissing(keys); }
  void LoadSome(std::vector<std::string_view>& keys);

  // `before(row, is_new)` is shown the row with its old value, unless it is new to the buffer.
  template <typename Before>
  Row& Set(std::string_view key, const NullableBytes& value, Before&& before) {
    Row* row = table_.Find(key);
    const bool is_new = row == nullptr;
    if (is_new) row = table_.Insert(key, value);
    const size_t charged = row->generation == open_generation_ ? row->footprint() : Open(*row);
    before(*row, is_new);
    if (!is_new) table_.Assign(*row, value);
    open_bytes_ += row->footprint() - charged;
    if (!value) {
      open_has_passing_ = true;
    } else {
      for (Gaps& gaps : gaps_) gaps.NoteRow(key);
    }
    return *row;
  }

  Row& Set(std::string_view key, const NullableBytes& value) {
    return Set(key, value, [](Row& /*row*/, bool /*is_new*/) {});
  }

  // Sets a "passing" row, which is freed once it is written. Only scans read it, and they do not
  // use the cache.
  void SetPassing(std::string_view key, const NullableBytes& value) {
    Set(key, value).passing = open_has_passing_ = true;
  }

  // Adds `size` bytes to the value of a buffered row, and returns the whole value for the caller to
  // change.
  char* Extend(Row& row, size_t size);

  // The rows of a forward span. The scan skips a known gap, and widens it to the first row. Only
  // the first page of a selection begins a new gap.
  std::unique_ptr<Cursor> FromFront(const KeySpan& span, GapOf which, bool is_first_page);

  void Freeze();
  // The backend now has the frozen generation. Its rows stay cached, unless they are deleted,
  // passing or `is_expired`.
  void Settle(const std::function<bool(const Row&)>& is_expired = {});
  void Clear();

  // Lets go of the backend's old files and memory, which an idle cursor holds.
  void ReleaseCursor() { idle_cursor_.reset(); }

  [[nodiscard]] size_t EvictableBytes() const;
  // Returns whether another call is worth making.
  bool Evict();
  // Frees the cached rows whose keys sort before `key`.
  void EvictBefore(std::string_view key);

 private:
  // Adds a row to the open generation. Returns 0, the bytes that were charged there for it so far.
  size_t Open(Row& row);
  // The result has at least the unwritten rows whose keys are `lower` or later.
  const SortedRows& SortedUnwrittenRows(std::string_view lower);

  const Backend& backend_;
  RowTable table_;
  uint64_t open_generation_ = 1;
  uint64_t written_generation_ = 0;
  std::vector<Row*> open_rows_;
  std::vector<Row*> frozen_rows_;
  size_t open_bytes_ = 0;
  // Whether the generation has deleted or passing rows, which are freed once they are written.
  bool open_has_passing_ = false;
  bool frozen_has_passing_ = false;
  // Built by a generation's first scan, so that a store that is never scanned never sorts.
  std::optional<SortedRows> sorted_rows_;
  // The least key that `sorted_rows_` takes. A store that is scanned only by time sorts only its
  // index.
  std::string_view sorted_from_;
  // Kept for reuse. It may not show the frozen generation, whose rows stay buffered until Settle.
  std::unique_ptr<Backend::Cursor> idle_cursor_;
  Gaps gaps_[2];
  uint64_t visits_ = 0;
  std::string read_scratch_;
};

}  // namespace streambed
