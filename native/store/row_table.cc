#include "store/row_table.h"

#include <algorithm>
#include <new>
#include <utility>

#include "store/key_hash.h"

namespace streambed {
namespace {

constexpr size_t kLeastSlots = 16;
constexpr size_t kAllocatorOverhead = 16;
constexpr size_t kLargestInlineValue = 248;

size_t RoundUp(size_t size) { return (size + 7) & ~size_t{7}; }

}  // namespace

size_t Row::footprint() const {
  const size_t outside = value_is_outside_ ? value_capacity_ + kAllocatorOverhead : 0;
  return sizeof(Row) + key_size_ + inline_capacity_ + kAllocatorOverhead + outside;
}

RowTable::RowTable() { Resize(kLeastSlots); }

RowTable::~RowTable() {
  for (const Slot& slot : slots_) {
    if (slot.row != nullptr) Free(slot.row);
  }
}

Row* RowTable::Find(std::string_view key) {
  if (last_found_ != nullptr && last_found_->key() == key) return last_found_;
  return last_found_ = Find(key, HashKey(key));
}

// It works in stages over all keys, so that their cache misses overlap instead of adding up.
void RowTable::KeepMissing(std::vector<std::string_view>& keys) {
  std::vector<uint64_t> hashes;
  hashes.reserve(keys.size());
  for (const std::string_view key : keys) {
    __builtin_prefetch(&slots_[hashes.emplace_back(HashKey(key)) & Mask()]);
  }
  for (const uint64_t hash : hashes) {
    size_t index = hash & Mask();
    while (slots_[index].row != nullptr && slots_[index].hash != hash) index = (index + 1) & Mask();
    __builtin_prefetch(slots_[index].row);
  }
  size_t missing = 0;
  for (size_t index = 0; index < keys.size(); index++) {
    if (Find(keys[index], hashes[index]) == nullptr) keys[missing++] = keys[index];
  }
  keys.resize(missing);
}

Row* RowTable::Find(std::string_view key, uint64_t hash) {
  for (size_t index = hash & Mask();; index = (index + 1) & Mask()) {
    const Slot& slot = slots_[index];
    if (slot.row == nullptr) return nullptr;
    if (slot.hash == hash && slot.row->key() == key) {
      slot.row->recently_used_ = true;
      return slot.row;
    }
  }
}

Row* RowTable::Insert(std::string_view key, const NullableBytes& value) {
  if ((size_ + 1) * 4 > slots_.size() * 3) Resize(slots_.size() * 2);
  // A key that was just found absent is usually written next, with a small value.
  size_t inline_capacity = value ? std::max<size_t>(RoundUp(value->size()), 8) : 16;
  if (inline_capacity > kLargestInlineValue) inline_capacity = 8;
  char* memory = new char[sizeof(Row) + key.size() + inline_capacity];
  std::copy(key.begin(), key.end(), memory + sizeof(Row));
  auto* row = new (memory) Row();
  row->key_size_ = static_cast<uint32_t>(key.size());
  row->value_is_outside_ = false;
  row->value_ = memory + sizeof(Row) + key.size();
  row->value_capacity_ = row->inline_capacity_ = static_cast<uint8_t>(inline_capacity);
  charge_.Add(row->footprint());
  Place({row, HashKey(key)});
  size_++;
  Assign(*row, value);
  return row;
}

void RowTable::Reallocate(Row& row, size_t size, size_t kept) {
  const size_t capacity = RoundUp(size + size / 8);
  char* grown = new char[capacity];
  std::copy_n(row.value_, kept, grown);
  charge_.Remove(row.footprint());
  if (row.value_is_outside_) delete[] row.value_;
  row.value_ = grown;
  row.value_is_outside_ = true;
  row.value_capacity_ = static_cast<uint32_t>(capacity);
  charge_.Add(row.footprint());
}

char* RowTable::Extend(Row& row, size_t size) {
  const size_t total = row.value_size_ + size;
  if (total > row.value_capacity_) Reallocate(row, total, row.value_size_);
  row.value_size_ = static_cast<uint32_t>(total);
  return row.value_;
}

void RowTable::Assign(Row& row, const NullableBytes& value) {
  if (value && value->size() > row.value_capacity_) Reallocate(row, value->size(), 0);
  row.present_ = value.has_value();
  if (!value) return;
  row.value_size_ = static_cast<uint32_t>(value->size());
  std::copy(value->begin(), value->end(), row.value_);
}

bool RowTable::Evict(size_t count, uint64_t written) {
  // This is clock eviction, with a hand that strides across the table. A sweep in order would leave
  // the part ahead of the hand crowded, and make probes there long.
  const size_t stride = (kGoldenRatio >> __builtin_clzll(Mask())) | 1;
  bool met_any = false;
  for (size_t visits = std::min(count * 64, slots_.size() * 2); visits > 0 && count > 0; visits--) {
    hand_ = (hand_ + stride) & Mask();
    __builtin_prefetch(&slots_[(hand_ + stride * 16) & Mask()]);
    __builtin_prefetch(slots_[(hand_ + stride * 8) & Mask()].row);
    Row* row = slots_[hand_].row;
    if (row == nullptr || row->generation > written) continue;
    met_any = true;
    if (std::exchange(row->recently_used_, false)) continue;
    Erase(hand_);
    count--;
  }
  if (slots_.size() > kLeastSlots && size_ * 8 < slots_.size()) Resize(slots_.size() / 2);
  return met_any;
}

void RowTable::RemoveIf(const std::function<bool(const Row&)>& is_unwanted) {
  if (slots_.size() > kLeastSlots && size_ * 8 < slots_.size()) Resize(slots_.size() / 2);
  for (size_t index = 0; index < slots_.size();) {
    const Row* row = slots_[index].row;
    __builtin_prefetch(slots_[(index + 16) & Mask()].row);
    if (row != nullptr && is_unwanted(*row)) {
      Erase(index);
    } else {
      index++;
    }
  }
}

void RowTable::Remove(const Row& row) {
  size_t index = HashKey(row.key()) & Mask();
  while (slots_[index].row != &row) index = (index + 1) & Mask();
  Erase(index);
}

void RowTable::Clear() {
  for (Slot& slot : slots_) {
    if (slot.row != nullptr) Free(std::exchange(slot.row, nullptr));
  }
  size_ = 0;
  Resize(kLeastSlots);
}

void RowTable::Place(Slot slot) {
  size_t index = slot.hash & Mask();
  while (slots_[index].row != nullptr) index = (index + 1) & Mask();
  slots_[index] = slot;
}

void RowTable::Erase(size_t index) {
  Free(slots_[index].row);
  size_--;
  // Pull back each later row of the run that the gap would cut off from its home slot.
  for (size_t next = (index + 1) & Mask(); slots_[next].row != nullptr;
       next = (next + 1) & Mask()) {
    if (((next - slots_[next].hash) & Mask()) >= ((next - index) & Mask())) {
      slots_[index] = slots_[next];
      index = next;
    }
  }
  slots_[index].row = nullptr;
}

void RowTable::Free(Row* row) {
  if (row == last_found_) last_found_ = nullptr;
  charge_.Remove(row->footprint());
  if (row->value_is_outside_) delete[] row->value_;
  delete[] reinterpret_cast<char*>(row);
}

void RowTable::Resize(size_t capacity) {
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(capacity));
  charge_.Add(capacity * sizeof(Slot));
  charge_.Remove(old.size() * sizeof(Slot));
  for (const Slot& slot : old) {
    if (slot.row != nullptr) Place(slot);
  }
}

}  // namespace streambed
