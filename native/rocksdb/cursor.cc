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
// Only a scan whose pages have grown to this size is worth a second thread.
constexpr size_t kReadAheadFromEntries = 1024;
constexpr size_t kPagesAhead = 4;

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

Cursor::~Cursor() {
  const std::lock_guard lock(mutex_);
  closing_ = true;
  --open_count_;
}

std::string Cursor::NextPage() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !pages_.empty() || !reading_ahead_; });
  if (pages_.empty()) {
    if (failure_) std::rethrow_exception(failure_);
    pages_.push_back(Fill());
  }
  const bool has_more = pages_.back().back() != 0;
  std::string page = std::move(pages_.front());
  pages_.pop_front();
  if (has_more && !reading_ahead_ && pages_.size() <= kPagesAhead / 2) StartReadingAhead();
  return page;
}

void Cursor::StartReadingAhead() {
  static const bool has_spare_core = std::thread::hardware_concurrency() > 1;
  if (page_entries_ < kReadAheadFromEntries || !has_spare_core || failure_) return;
  try {
    ahead_ = std::async(std::launch::async, &Cursor::ReadAhead, this);
    reading_ahead_ = true;
  } catch (const std::system_error&) {
    return;  // With no thread to be had, the caller fills its own pages.
  }
}

void Cursor::ReadAhead() {
  try {
    for (bool goes_on = true; goes_on;) {
      std::string page = Fill();
      const std::lock_guard lock(mutex_);
      pages_.push_back(std::move(page));
      goes_on = pages_.back().back() != 0 && pages_.size() < kPagesAhead && !closing_;
      reading_ahead_ = goes_on;
      changed_.notify_all();
    }
  } catch (...) {
    const std::lock_guard lock(mutex_);
    failure_ = std::current_exception();
    reading_ahead_ = false;
    changed_.notify_all();
  }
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
