#include "store/backend.h"

#include <rocksdb/snapshot.h>

#include <optional>
#include <utility>

namespace streambed {
namespace {

// Bounds the values that one read-ahead loads. The keys that it leaves out are read one by one.
constexpr uint64_t kMostBytesAtOnce = uint64_t{1} << 20;

// Making an iterator costs as much as a seek, so one serves many spans, by changing its bounds.
class RocksDbCursor : public Backend::Cursor {
 public:
  RocksDbCursor(rocksdb::DB& db, const rocksdb::Snapshot* snapshot)
      : db_(db), snapshot_(snapshot) {}

  bool Seek(const KeySpan& span) override {
    // A reverse scan needs a lower bound, and an iterator cannot gain or lose one.
    if (span.upper.has_value() != has_upper_ || span.reverse != reverse_) iterator_.reset();
    has_upper_ = span.upper.has_value();
    reverse_ = span.reverse;
    lower_bound_ = lower_.assign(span.lower);
    upper_bound_ = upper_.assign(span.upper.value_or(""));
    if (!iterator_) {
      rocksdb::ReadOptions options;
      options.snapshot = snapshot_;
      options.total_order_seek = true;
      options.auto_readahead_size = false;
      if (reverse_) options.iterate_lower_bound = &lower_bound_;
      if (has_upper_) options.iterate_upper_bound = &upper_bound_;
      iterator_.reset(db_.NewIterator(options));
    }
    reverse_ ? iterator_->SeekToLast() : iterator_->Seek(lower_bound_);
    return Stands();
  }

  bool Next() override {
    reverse_ ? iterator_->Prev() : iterator_->Next();
    return Stands();
  }

  [[nodiscard]] std::string_view key() const override { return iterator_->key().ToStringView(); }
  [[nodiscard]] std::string_view value() const override {
    return iterator_->value().ToStringView();
  }

 private:
  bool Stands() {
    if (iterator_->Valid()) return true;
    Check(iterator_->status());
    return false;
  }

  rocksdb::DB& db_;
  const rocksdb::Snapshot* snapshot_;
  std::string lower_;
  std::string upper_;
  rocksdb::Slice lower_bound_;
  rocksdb::Slice upper_bound_;
  bool has_upper_ = false;
  bool reverse_ = false;
  std::unique_ptr<rocksdb::Iterator> iterator_;
};

class RocksDbBackend : public Backend {
 public:
  explicit RocksDbBackend(std::shared_ptr<DatabaseLease> lease) : lease_(std::move(lease)) {}

  NullableBytes Get(std::string_view key, std::string& scratch) const override {
    rocksdb::ReadOptions options;
    options.snapshot = snapshot_;
    const rocksdb::Status status = lease_->db().Get(options, key, &scratch);
    if (status.IsNotFound()) return std::nullopt;
    Check(status);
    return scratch;
  }

  void GetSome(const std::vector<std::string_view>& keys, const Found& found) const override {
    rocksdb::DB& db = lease_->db();
    rocksdb::ReadOptions options;
    options.snapshot = snapshot_;
    options.value_size_soft_limit = kMostBytesAtOnce;
    const std::vector<rocksdb::Slice> slices(keys.begin(), keys.end());
    std::vector<rocksdb::PinnableSlice> values(keys.size());
    std::vector<rocksdb::Status> statuses(keys.size());
    db.MultiGet(options, db.DefaultColumnFamily(), keys.size(), slices.data(), values.data(),
                statuses.data(), /*sorted_input=*/true);
    for (size_t index = 0; index < keys.size(); index++) {
      if (statuses[index].ok()) found(keys[index], values[index].ToStringView());
      if (statuses[index].IsNotFound()) found(keys[index], std::nullopt);
    }
  }

  [[nodiscard]] bool IsSurelyEmpty() const override {
    rocksdb::ReadOptions options;
    options.total_order_seek = true;
    options.max_skippable_internal_keys = 1;
    const std::unique_ptr<rocksdb::Iterator> iterator(lease_->db().NewIterator(options));
    iterator->SeekToFirst();
    return !iterator->Valid() && iterator->status().ok();
  }

  [[nodiscard]] std::unique_ptr<Cursor> NewCursor() const override {
    return std::make_unique<RocksDbCursor>(lease_->db(), snapshot_);
  }

  [[nodiscard]] std::unique_ptr<const Backend> Snapshot() const override {
    auto copy = std::make_unique<RocksDbBackend>(lease_);
    copy->snapshot_ = copy->held_.emplace(&lease_->db()).snapshot();
    return copy;
  }

 private:
  std::shared_ptr<DatabaseLease> lease_;
  std::optional<rocksdb::ManagedSnapshot> held_;
  const rocksdb::Snapshot* snapshot_ = nullptr;
};

}  // namespace

std::shared_ptr<const Backend> NewRocksDbBackend(std::shared_ptr<DatabaseLease> lease) {
  return std::make_shared<RocksDbBackend>(std::move(lease));
}

}  // namespace streambed
