#include "store/key_sort.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace streambed {
namespace {

using Items = std::vector<SortItem>;

// With fewer items, a comparison sort is faster than a radix sort.
constexpr ptrdiff_t kLeastForCounting = 128;
// Bounds the passes over keys that differ only in their number of zero bytes.
constexpr int kMostRounds = 4;

void Abbreviate(Items::iterator first, Items::iterator last) {
  std::string_view shared = first->key();
  for (auto item = first; item != last && !shared.empty(); ++item) {
    const std::string_view key = item->key();
    const auto differs = std::mismatch(shared.begin(), shared.end(), key.begin(), key.end());
    shared = shared.substr(0, differs.first - shared.begin());
  }
  for (auto item = first; item != last; ++item) {
    uint64_t bytes = 0;
    item->key().copy(reinterpret_cast<char*>(&bytes), sizeof(bytes), shared.size());
    item->abbreviation = __builtin_bswap64(bytes);
  }
}

// A radix sort, from the last byte to the first, that skips the bytes in which all agree.
void SortByAbbreviation(Items::iterator first, Items::iterator last, Items& spare) {
  const auto count = static_cast<size_t>(last - first);
  std::array<std::array<size_t, 256>, sizeof(uint64_t)> counts{};
  for (auto item = first; item != last; ++item) {
    for (size_t byte = 0; byte < counts.size(); byte++) {
      counts[byte][static_cast<uint8_t>(item->abbreviation >> byte * 8)]++;
    }
  }
  spare.resize(std::max(spare.size(), count));
  SortItem* from = &*first;
  SortItem* to = spare.data();
  for (size_t byte = 0; byte < counts.size(); byte++) {
    std::array<size_t, 256>& places = counts[byte];
    if (places[static_cast<uint8_t>(from->abbreviation >> byte * 8)] == count) continue;
    size_t sum = 0;
    for (size_t& place : places) sum += std::exchange(place, sum);
    for (size_t index = 0; index < count; index++) {
      to[places[static_cast<uint8_t>(from[index].abbreviation >> byte * 8)]++] = from[index];
    }
    std::swap(from, to);
  }
  if (from != &*first) std::copy_n(from, count, first);
}

// NOLINTNEXTLINE(misc-no-recursion): kMostRounds bounds it.
void Sort(Items::iterator first, Items::iterator last, Items& spare, int round) {
  if (last - first < kLeastForCounting || round == kMostRounds) {
    std::stable_sort(first, last, [](const SortItem& left, const SortItem& right) {
      return left.key() < right.key();
    });
    return;
  }
  Abbreviate(first, last);
  SortByAbbreviation(first, last, spare);
  while (first != last) {
    const auto end = std::find_if(first + 1, last, [&](const SortItem& item) {
      return item.abbreviation != first->abbreviation;
    });
    if (end - first > 1) Sort(first, end, spare, round + 1);
    first = end;
  }
}

}  // namespace

Items SortByKey(const std::vector<std::string>& chunks) {
  size_t count = 0;
  for (const std::string& chunk : chunks) {
    for (PackedReader reader(chunk); !reader.done(); count++) reader.NextRecord();
  }
  Items items;
  items.reserve(count);
  for (const std::string& chunk : chunks) {
    for (PackedReader reader(chunk); !reader.done();) {
      const size_t remaining = reader.remaining();
      const NullableBytes key = reader.NextRecord().key;
      if (!key) continue;
      items.push_back({0, chunk.data() + chunk.size() - remaining,
                       static_cast<uint32_t>(remaining - reader.remaining()),
                       static_cast<uint32_t>(key->size())});
    }
  }
  Items spare;
  Sort(items.begin(), items.end(), spare, 0);
  return items;
}

}  // namespace streambed
