#include "store/recent_rows.h"

#include <algorithm>
#include <cstring>

#include "store/key_hash.h"
#include "store/layout.h"

namespace streambed {
namespace {

// A row starts within a block's first kBlockBytes, and a larger one has its block to itself.
constexpr int kOffsetBits = 15;
constexpr size_t kBlockBytes = size_t{1} << kOffsetBits;
constexpr size_t kLeastBuckets = 64;
constexpr size_t kSuffixSize = kInt64Size + Layout::kSequenceSize;
// Stepping over this many rows costs more than a seek.
constexpr size_t kMostSkipped = 256;
// A chain can be walked only from its newest row, so each page of a long result would walk it
// again.
constexpr size_t kMostFound = 1024;

std::string_view UserKey(std::string_view key) { return key.substr(0, key.size() - kSuffixSize); }

}  // namespace

RecentRows::Position RecentRows::Begin() const { return first_block_ << kOffsetBits; }

RecentRows::Position RecentRows::End() const {
  if (blocks_.empty()) return Begin();
  return Begin() + ((blocks_.size() - 1) << kOffsetBits) +
         std::min(blocks_.back().bytes.size(), kBlockBytes);
}

const char* RecentRows::At(Position position) const {
  return blocks_[(position >> kOffsetBits) - first_block_].bytes.data() + position % kBlockBytes;
}

RecentRows::Header RecentRows::HeaderAt(Position position) const {
  Header header{};
  std::memcpy(&header, At(position), sizeof(header));
  return header;
}

RecentRows::Entry RecentRows::EntryAt(Position position, const Header& header) const {
  const char* key = At(position) + sizeof(header);
  return {{key, header.key_size}, {key + header.key_size, header.stored_size}, header.time};
}

template <typename Visit>
void RecentRows::ForEachFrom(Position from, Visit&& visit) {
  from = std::max(from, Begin());
  size_t offset = from % kBlockBytes;
  for (size_t index = (from >> kOffsetBits) - first_block_; index < blocks_.size(); index++) {
    while (offset < blocks_[index].bytes.size()) {
      const Position position = Begin() + (index << kOffsetBits) + offset;
      const Header header = HeaderAt(position);
      visit(position, header);
      offset += sizeof(header) + header.key_size + header.stored_size;
    }
    offset = 0;
  }
}

void RecentRows::Chain(Position position, Header header) {
  Link& head = heads_[header.hash & (heads_.size() - 1)];
  header.previous = head;
  head = {position, std::max(header.time, head.position < Begin() ? -1 : head.latest_time)};
  std::string& bytes = blocks_[(position >> kOffsetBits) - first_block_].bytes;
  std::memcpy(&bytes[position % kBlockBytes], &header, sizeof(header));
}

void RecentRows::Rechain(size_t buckets) {
  charge_.Remove(heads_.size() * sizeof(Link));
  heads_ = std::vector<Link>(buckets);
  charge_.Add(heads_.size() * sizeof(Link));
  ForEachFrom(0, [this](Position position, const Header& header) { Chain(position, header); });
}

size_t RecentRows::Add(const Entry& entry) {
  if (rows_ >= heads_.size()) Rechain(std::max(heads_.size() * 4, kLeastBuckets));
  const size_t size = sizeof(Header) + entry.key.size() + entry.stored.size();
  if (blocks_.empty() || blocks_.back().bytes.size() + size > kBlockBytes) {
    // Only a store that has filled one block gets room for a whole one at once.
    const size_t room = blocks_.empty() || size > kBlockBytes / 4 ? size : kBlockBytes;
    blocks_.emplace_back().bytes.reserve(room);
    charge_.Add(blocks_.back().bytes.capacity());
  }
  const Position position = End();
  Block& block = blocks_.back();
  const size_t capacity = block.bytes.capacity();
  block.bytes.append(sizeof(Header), '\0').append(entry.key).append(entry.stored);
  charge_.Add(block.bytes.capacity() - capacity);
  block.latest_time = std::max(block.latest_time, entry.time);
  block.rows++;
  rows_++;
  Chain(position, {{},
                   entry.time,
                   static_cast<uint32_t>(HashKey(UserKey(entry.key))),
                   static_cast<uint32_t>(entry.key.size()),
                   static_cast<uint32_t>(entry.stored.size())});
  return size;
}

bool RecentRows::Find(std::string_view user_key, int64_t from, int64_t to,
                      std::vector<Entry>& found) {
  found.clear();
  if (from <= missing_until_) return false;
  if (heads_.empty()) return true;
  const auto hash = static_cast<uint32_t>(HashKey(user_key));
  size_t skipped = 0;
  for (Link link = heads_[hash & (heads_.size() - 1)];
       link.position >= Begin() && link.latest_time >= from;) {
    const Header header = HeaderAt(link.position);
    visits_++;
    const Entry entry = EntryAt(link.position, header);
    if (header.hash == hash && entry.time >= from && entry.time <= to &&
        UserKey(entry.key) == user_key) {
      if (found.size() == kMostFound) return false;
      found.push_back(entry);
    } else if (++skipped > kMostSkipped + found.size()) {
      return false;
    }
    link = header.previous;
  }
  std::reverse(found.begin(), found.end());
  const auto by_key = [](const Entry& left, const Entry& right) { return left.key < right.key; };
  if (!std::is_sorted(found.begin(), found.end(), by_key)) {
    std::sort(found.begin(), found.end(), by_key);
  }
  return true;
}

void RecentRows::TakeUnwritten(const std::function<void(const Entry&)>& take) {
  ForEachFrom(std::max(taken_end_, written_end_),
              [&](Position position, const Header& header) { take(EntryAt(position, header)); });
  taken_end_ = End();
}

void RecentRows::Settle(int64_t horizon) {
  written_end_ = frozen_end_;
  while (!blocks_.empty() && blocks_.front().latest_time < horizon && Evict()) {
  }
  if (heads_.size() > kLeastBuckets && rows_ * 32 < heads_.size()) Rechain(heads_.size() / 4);
}

size_t RecentRows::EvictableBytes() const {
  if (blocks_.empty() || written_end_ <= Begin()) return 0;
  const size_t written =
      written_end_ >= End() ? blocks_.size() : (written_end_ - Begin()) >> kOffsetBits;
  return bytes() / blocks_.size() * written;
}

bool RecentRows::Evict() {
  if (EvictableBytes() == 0) return false;
  const Block& block = blocks_.front();
  missing_until_ = std::max(missing_until_, block.latest_time);
  rows_ -= block.rows;
  charge_.Remove(block.bytes.capacity());
  blocks_.pop_front();
  first_block_++;
  return true;
}

}  // namespace streambed
