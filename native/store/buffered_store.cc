#include "store/buffered_store.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace streambed {
namespace {

constexpr size_t kPageBytes = size_t{256} << 10;
constexpr size_t kRowsPerEviction = 64;
constexpr size_t kLargestKeptScratch = size_t{1} << 20;

size_t SizeOf(const NullableBytes& bytes) { return bytes ? bytes->size() : 0; }

// A logged record lies in the changelog and in RocksDB's write batch at the same time.
size_t LoggedCost(const PackedRecord& record) {
  return kPackedPrefixSize + 2 * (SizeOf(record.key) + SizeOf(record.value));
}

void Recycle(std::string& scratch) {
  if (scratch.capacity() > kLargestKeptScratch) std::string().swap(scratch);
}

bool IsOneKey(const ScanRequest& request) {
  const size_t size = request.lower.size();
  return request.upper && request.upper->size() == size + 1 && request.upper->back() == '\0' &&
         request.upper->substr(0, size) == request.lower;
}

// Merges rows that RocksDB does not have yet, given in scan order, with a positioned iterator.
template <typename RowIterator>
std::string MergePage(RowIterator row, RowIterator rows_end, rocksdb::Iterator& disk,
                      const ScanRequest& request, const Layout& layout) {
  std::string page;
  for (size_t count = 0; count < request.max_rows && page.size() < kPageBytes;) {
    if (!disk.Valid()) Check(disk.status());
    if (!disk.Valid() && row == rows_end) break;
    int order = disk.Valid() ? 1 : -1;  // Negative when the row comes first.
    if (disk.Valid() && row != rows_end) {
      const std::string_view disk_key = disk.key().ToStringView();
      order = request.reverse ? disk_key.compare((*row)->key()) : (*row)->key().compare(disk_key);
    }
    PackedRecord record;
    record.key = order <= 0 ? (*row)->key() : disk.key().ToStringView();
    layout.Decode(order <= 0 ? (*row)->value() : disk.value().ToStringView(), record);
    if (record.value) {
      AppendRecord(page, record);
      count++;
    }
    if (order <= 0) ++row;
    if (order >= 0) request.reverse ? disk.Prev() : disk.Next();
  }
  return page;
}

}  // namespace

BufferedStore::BufferedStore(std::shared_ptr<DatabaseLease> lease,
                             std::shared_ptr<StoreNeighbours> neighbours, Options options)
    : lease_(std::move(lease)), neighbours_(std::move(neighbours)), options_(options) {
  neighbours_->stores.push_back(this);
}

BufferedStore::~BufferedStore() {
  std::vector<BufferedStore*>& stores = neighbours_->stores;
  stores.erase(std::find(stores.begin(), stores.end(), this));
}

NullableBytes BufferedStore::Get(std::string_view key, ReadMode mode) {
  if (mode == ReadMode::kCommitted) return ReadRocksDb(key);
  const Row* row = rows_.Find(key);
  if (mode == ReadMode::kLatest) return row != nullptr ? row->value() : ReadRocksDb(key);
  if (row != nullptr) {
    counters_.hits++;
    if (mode == ReadMode::kForwarded && row->change != Row::kNoChange) {
      return ValueBefore(changes_.Of(*row));
    }
    return row->value();
  }
  counters_.misses++;
  MakeRoom();
  return rows_.Insert(key, ReadRocksDb(key))->value();
}

void BufferedStore::Put(const PackedRecord& record) {
  if (!record.key) throw Failure("INVALID_ARGUMENT", "A store's key cannot be null");
  Recycle(write_scratch_);
  const NullableBytes value = options_.layout.Encode(record, write_scratch_);
  Row* row = rows_.Find(*record.key);
  const bool is_new = row == nullptr;
  if (is_new) row = rows_.Insert(*record.key, value);
  const size_t footprint = row->footprint();
  size_t charged = footprint;
  if (row->generation != open_generation_) {
    if (sorted_rows_) sorted_rows_->insert(row);
    row->generation = open_generation_;
    open_rows_.push_back(row);
    charged = 0;
  }
  if (options_.caching) {
    RememberChange(*row, is_new, record);
  } else {
    open_charge_.Add(LoggedCost(record));
    Log(record);
  }
  if (!is_new) rows_.Assign(*row, value);
  open_charge_.Add(row->footprint() - charged);
  if (is_new || row->footprint() > footprint) MakeRoom();
}

// Empty for a value that was present but not kept.
NullableBytes BufferedStore::ValueBefore(const Change& change) {
  if (change.before == Change::Before::kInRocksDb) return ReadRocksDb(change.row->key());
  if (change.before == Change::Before::kAbsent) return std::nullopt;
  return change.extras ? std::string_view(change.extras->old_value) : "";
}

void BufferedStore::RememberChange(Row& row, bool is_new, const PackedRecord& record) {
  const bool is_first = row.change == Row::kNoChange;
  Change& change = changes_.Touch(row);
  change.timestamp = record.timestamp;
  change.offset = record.offset;
  change.origin = record.origin;
  size_t grown = 0;
  if (is_first) {
    grown = sizeof(Change);
    open_charge_.Add(LoggedCost(record));
    const NullableBytes old_value = row.value();
    if (!is_new) change.before = old_value ? Change::Before::kPresent : Change::Before::kAbsent;
    if (!is_new && old_value && (keeps_old_values_ || keeps_forwarded_values_)) {
      change.EnsureExtras().old_value = *old_value;
      grown += sizeof(Change::Extras) + old_value->size();
    }
  }
  if (change.extras || !record.headers.empty()) {
    if (!change.extras) grown += sizeof(Change::Extras);
    std::string& headers = change.EnsureExtras().headers;
    const size_t capacity = headers.capacity();
    headers = record.headers;
    grown += headers.capacity() - capacity;
  }
  changes_charge_.Add(grown);
  open_charge_.Add(grown);
}

std::string BufferedStore::TakeChanges(size_t max_bytes, bool every_delete) {
  std::string page;
  while (!changes_.empty() && (page.empty() || page.size() < max_bytes)) {
    const Change change = changes_.Pop();
    PackedRecord record{change.offset,
                        change.timestamp,
                        options_.partition,
                        change.origin,
                        change.row->key(),
                        std::nullopt,
                        {}};
    options_.layout.Decode(change.row->value(), record);

    NullableBytes old_value;
    if (keeps_old_values_ || !record.value) old_value = ValueBefore(change);
    // As in Java, deleting what the store never held is no change.
    if (!record.value && !old_value && !every_delete) continue;

    Log(record);
    if (change.extras) record.headers = change.extras->headers;
    AppendRecord(page, record);
    if (keeps_old_values_) {
      PackedRecord old_record;
      options_.layout.Decode(old_value, old_record);
      AppendRecord(page, old_record);
    }
  }
  if (changes_.empty()) changes_charge_.Set(0);
  return page;
}

std::string BufferedStore::Scan(const ScanRequest& request) {
  if (request.upper && *request.upper <= request.lower) return {};
  if (IsOneKey(request)) {
    // A lookup can use Bloom filters, and needs no sorted rows.
    PackedRecord record;
    record.key = request.lower;
    options_.layout.Decode(Get(request.lower, request.mode), record);
    std::string page;
    if (record.value) AppendRecord(page, record);
    return page;
  }
  const rocksdb::Slice lower(request.lower);
  const rocksdb::Slice upper(request.upper.value_or(""));
  rocksdb::ReadOptions options;
  options.total_order_seek = true;
  options.iterate_lower_bound = &lower;
  if (request.upper) options.iterate_upper_bound = &upper;
  const std::unique_ptr<rocksdb::Iterator> disk(lease_->db().NewIterator(options));

  const SortedRows none;
  const SortedRows& rows = request.mode == ReadMode::kCommitted ? none : SortedUnwrittenRows();
  const auto first = rows.lower_bound(request.lower);
  const auto last = request.upper ? rows.lower_bound(*request.upper) : rows.end();
  if (request.reverse) {
    disk->SeekToLast();
    return MergePage(std::make_reverse_iterator(last), std::make_reverse_iterator(first), *disk,
                     request, options_.layout);
  }
  disk->Seek(lower);
  return MergePage(first, last, *disk, request, options_.layout);
}

void BufferedStore::Freeze() {
  if (frozen_log_ || !changes_.empty()) {
    throw Failure("INVALID_STATE", "A store was frozen before its flush, or during another commit");
  }
  frozen_log_ = std::exchange(open_log_, std::make_shared<Changelog>());
  frozen_rows_ = std::exchange(open_rows_, {});
  open_generation_++;
  open_charge_.Set(0);
}

const std::shared_ptr<const Changelog>& BufferedStore::frozen() const {
  if (!frozen_log_) throw Failure("INVALID_STATE", "The store has no frozen generation");
  return frozen_log_;
}

void BufferedStore::Settle() {
  written_generation_ = open_generation_ - 1;
  frozen_log_.reset();
  frozen_rows_ = std::vector<const Row*>();
  sorted_rows_.reset();
}

void BufferedStore::Discard() {
  Settle();
  open_rows_ = std::vector<const Row*>();
  open_log_ = std::make_shared<Changelog>();
  changes_.Clear();
  rows_.Clear();
  open_charge_.Set(0);
  changes_charge_.Set(0);
}

NullableBytes BufferedStore::ReadRocksDb(std::string_view key) {
  Recycle(read_scratch_);
  const rocksdb::Status status = lease_->db().Get(rocksdb::ReadOptions(), key, &read_scratch_);
  if (status.IsNotFound()) return std::nullopt;
  Check(status);
  return read_scratch_;
}

void BufferedStore::Log(PackedRecord record) {
  record.partition = options_.partition;
  record.headers = {};
  open_log_->Append(record);
}

const BufferedStore::SortedRows& BufferedStore::SortedUnwrittenRows() {
  if (sorted_rows_) return *sorted_rows_;
  SortedRows& rows = sorted_rows_.emplace(frozen_rows_.begin(), frozen_rows_.end());
  rows.insert(open_rows_.begin(), open_rows_.end());
  return rows;
}

size_t BufferedStore::EvictableBytes() const {
  const size_t unwritten = open_rows_.size() + frozen_rows_.size();
  if (rows_.size() <= unwritten) return 0;
  return rows_.bytes() / rows_.size() * (rows_.size() - unwritten);
}

// Takes from whichever store of the thread caches most, so that an idle one cannot hold the budget.
void BufferedStore::MakeRoom() {
  while (BufferBudget::Instance().Exceeded()) {
    BufferedStore* largest = nullptr;
    size_t most = 0;
    for (BufferedStore* store : neighbours_->stores) {
      const size_t bytes = store->EvictableBytes();
      if (bytes > most) std::tie(largest, most) = std::pair(store, bytes);
    }
    if (largest == nullptr) return;
    if (!largest->rows_.Evict(kRowsPerEviction, largest->written_generation_)) return;
  }
}

}  // namespace streambed
