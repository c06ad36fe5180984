#pragma once

#include <rocksdb/db.h>

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

namespace streambed {

// At most `limit` entries of [lower, upper).
struct Scan {
  std::string lower;
  std::optional<std::string> upper;
  bool reverse;
  size_t limit;
};

// An iterator that is read a page at a time, on any thread. Pages start small, since many scans
// want few entries. Once a scan has proved long, another thread fills the next few pages while the
// caller works. That thread ends once it is ahead, so an abandoned cursor keeps no thread.
class Cursor {
 public:
  // `open_count` includes the cursor while it lives.
  Cursor(rocksdb::DB& db, rocksdb::ColumnFamilyHandle* family, rocksdb::ReadOptions options,
         Scan scan, std::atomic<int64_t>& open_count);
  ~Cursor();
  Cursor(const Cursor&) = delete;
  Cursor& operator=(const Cursor&) = delete;
  Cursor(Cursor&&) = delete;
  Cursor& operator=(Cursor&&) = delete;

  // A key and a value field for each entry, then one byte: 1 if more may follow. The entries before
  // a failure are delivered, and the next call throws it.
  std::string NextPage();

 private:
  std::string Fill();
  void StartReadingAhead();
  void ReadAhead();

  const Scan scan_;
  const rocksdb::Slice lower_;
  const rocksdb::Slice upper_;
  size_t remaining_;
  size_t page_entries_ = 0;
  std::atomic<int64_t>& open_count_;
  std::unique_ptr<rocksdb::Iterator> iterator_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> pages_;
  // While it is set, only the other thread may call Fill.
  bool reading_ahead_ = false;
  bool closing_ = false;
  std::exception_ptr failure_;
  // Declared last, so that its destructor joins the other thread before any other member is gone.
  std::future<void> ahead_;
};

}  // namespace streambed
