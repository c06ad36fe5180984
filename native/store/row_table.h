// A store's rows in memory: uncommitted writes and cached reads, in one hash table.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "store/buffer_budget.h"
#include "support/packed_batch.h"

namespace streambed {

// One allocation holds this header, the key and the first value. A row never moves.
class Row {
 public:
  static constexpr uint32_t kNoChange = UINT32_MAX;

  // The last generation that wrote it, or 0. It is evictable once RocksDB has that generation.
  uint64_t generation = 0;
  // Its place in the store's ChangeQueue.
  uint32_t change = kNoChange;

  [[nodiscard]] std::string_view key() const { return {KeyBytes(), key_size_}; }

  // Null for a key that is known to be absent.
  [[nodiscard]] NullableBytes value() const {
    return present_ ? NullableBytes(std::string_view(value_, value_size_)) : std::nullopt;
  }

  [[nodiscard]] size_t footprint() const;

 private:
  friend class RowTable;

  [[nodiscard]] const char* KeyBytes() const { return reinterpret_cast<const char*>(this + 1); }

  uint32_t value_size_ = 0;
  char* value_ = nullptr;
  uint32_t value_capacity_ = 0;
  uint32_t key_size_ = 0;
  uint8_t inline_capacity_ = 0;
  bool value_is_outside_ = false;
  bool present_ = false;
  bool recently_used_ = false;

 public:
  // The row is freed as soon as it is written. These two fields are here to fill the padding.
  bool passing = false;
  // It was read ahead, and the task has yet to ask for it.
  bool unasked = false;
};

class RowTable {
 public:
  RowTable();
  RowTable(const RowTable&) = delete;
  RowTable& operator=(const RowTable&) = delete;
  ~RowTable();

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] size_t bytes() const { return charge_.bytes(); }

  Row* Find(std::string_view key);

  // Removes the keys that the table has from the list, and prefetches their rows.
  void KeepMissing(std::vector<std::string_view>& keys);

  // The key must not be in the table.
  Row* Insert(std::string_view key, const NullableBytes& value);

  void Assign(Row& row, const NullableBytes& value);
  // Adds `size` bytes to the row's value, and returns the whole value for the caller to change.
  char* Extend(Row& row, size_t size);

  // Frees up to `count` rows of generations up to `written`, sparing recently used ones once.
  // Returns whether it met any such row, so whether another call is worth making.
  bool Evict(size_t count, uint64_t written);

  // Frees every row for which `is_unwanted` is true.
  void RemoveIf(const std::function<bool(const Row&)>& is_unwanted);

  void Remove(const Row& row);
  void Clear();

 private:
  struct Slot {
    Row* row;
    uint64_t hash;
  };

  [[nodiscard]] size_t Mask() const { return slots_.size() - 1; }
  Row* Find(std::string_view key, uint64_t hash);
  // Moves the value to memory with room for `size` bytes, and keeps the first `kept` of them.
  void Reallocate(Row& row, size_t size, size_t kept);
  void Place(Slot slot);
  void Erase(size_t index);
  void Free(Row* row);
  void Resize(size_t capacity);

  // Linear probing, in a power of two of slots.
  std::vector<Slot> slots_;
  size_t size_ = 0;
  size_t hand_ = 0;
  // A put mostly follows a get of its key.
  Row* last_found_ = nullptr;
  Charge charge_{BufferBudget::Instance().used};
};

}  // namespace streambed
