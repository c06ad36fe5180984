#include "rocksdb/cursor.h"

#include <algorithm>
#include <cstring>
#include <system_error>
#include <thread>
#include <utility>

#include "rocksdb/lease.h"

namespace streambed {
namespace {

constexpr size_t kFirstPageEntries = 16;
constexpr size_t kMaxPageEntries = 4096;
// A page ends with the entry that takes it past this.
constexpr size_t kPageBytes = size_t{256} << 10;
constexpr size_t kGuessedEntryBytes = 128;
constexpr size_t kReadAheadFromEntries = 1024;

char* WriteField(char* at, const rocksdb::Slice& bytes) {
  const auto length = static_cast<int32_t>(bytes.size());
  std::memcpy(at, &length, sizeof(length));
  std::memcpy(at + sizeof(length), bytes.data(), bytes.size());
  return at + sizeof(length) + bytes.size();
}

}  // namespace

Cursor::Cursor(rocksdb::DB& db, rocksdb::ColumnFamilyHandle* family, rocksdb::ReadOptions options,
               Scan scan, std::atomic<int64_t>& open_count)
    : scan_(std::move(scan)),
      lower_(scan_.lower),
      upper_(scan_.upper ? rocksdb::Slice(*scan_.upper) : rocksdb::Slice()),
      remaining_(scan_.upper && scan_.lower >= *scan_.upper ? 0 : scan_.limit),
      open_count_(open_count) {
  options.total_order_seek = true;
  if (!lower_.empty()) options.iterate_lower_bound = &lower_;
  if (scan_.upper) options.iterate_upper_bound = &upper_;
  iterator_.reset(db.NewIterator(options, family));
  ++open_count_;
}

Cursor::~Cursor() { --open_count_; }

std::string Cursor::NextPage() {
  static const bool has_spare_core = std::thread::hardware_concurrency() > 1;
  const std::lock_guard lock(mutex_);
  std::string page = ahead_.valid() ? ahead_.get() : Fill();
  if (page.back() != 0 && page_entries_ >= kReadAheadFromEntries && has_spare_core) {
    try {
      ahead_ = std::async(std::launch::async, &Cursor::Fill, this);
    } catch (const std::system_error&) {
      return page;  // With no thread to be had, the next call fills its own page.
    }
  }
  return page;
}

std::string Cursor::Fill() {
  if (remaining_ == 0) return {'\0'};
  rocksdb::Iterator& iterator = *iterator_;
  if (page_entries_ == 0) scan_.reverse ? iterator.SeekToLast() : iterator.SeekToFirst();
  Check(iterator.status());
  page_entries_ = std::clamp(page_entries_ * 4, kFirstPageEntries, kMaxPageEntries);

  size_t entries = std::min(page_entries_, remaining_);
  std::string page(std::min(entries * kGuessedEntryBytes, kPageBytes + kPageBytes / 16), '\0');
  size_t size = 0;
  for (; entries > 0 && size < kPageBytes && iterator.Valid(); --entries) {
    const rocksdb::Slice key = iterator.key();
    const rocksdb::Slice value = iterator.value();
    const size_t end = size + 2 * sizeof(int32_t) + key.size() + value.size();
    if (end >= page.size()) page.resize(std::max(end + 1, 2 * page.size()));
    WriteField(WriteField(&page[size], key), value);
    size = end;
    if (--remaining_ > 0) scan_.reverse ? iterator.Prev() : iterator.Next();
  }
  page[size] = remaining_ > 0 && (iterator.Valid() || !iterator.status().ok()) ? '\1' : '\0';
  page.resize(size + 1);
  return page;
}

}  // namespace streambed
