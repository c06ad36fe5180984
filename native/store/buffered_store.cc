// The reads and writes of a BufferedStore that run for every record, and the eviction of its cache.
#include "store/buffered_store.h"

#include <algorithm>
#include <utility>

#include "store/derived_rows.h"
#include "support/wall_clock.h"

namespace streambed {
namespace {

// The keys of this many records are read ahead in one sorted MultiGet, which is cheaper than a Get
// for each. The limit keeps the call short, and the rows cached until the task asks for them.
constexpr size_t kRecordsAhead = 512;
constexpr int64_t kMaxSafeInteger = (int64_t{1} << 53) - 1;
// A smaller table stays in the CPU's cache, so prefetching its rows would gain nothing.
constexpr size_t kProcessorCacheBytes = size_t{128} << 10;

// Whether a timestamp is further ahead of the wall clock than clock skew explains. It reads the
// clock only for a timestamp past the last limit that it worked out.
bool IsFarAhead(int64_t timestamp) {
  constexpr int64_t kUsualSkewMs = 60'000;
  thread_local int64_t known_until = 0;
  if (timestamp > known_until) known_until = WallClockMs() + kUsualSkewMs;
  return timestamp > known_until;
}

// The keys of a packed batch's first records, and the number of those records.
std::pair<std::vector<std::string_view>, size_t> FirstKeys(std::string_view batch, size_t most) {
  std::vector<std::string_view> keys;
  keys.reserve(most);
  size_t count = 0;
  for (PackedReader reader(batch); count < most && !reader.done(); count++) {
    if (const NullableBytes key = reader.NextRecord().key) keys.push_back(*key);
  }
  return {std::move(keys), count};
}

}  // namespace

BufferedStore::BufferedStore(std::shared_ptr<const Backend> backend,
                             std::shared_ptr<StoreNeighbours> neighbours,
                             std::shared_ptr<BufferAccount> account, Options options)
    : backend_(std::move(backend)),
      neighbours_(std::move(neighbours)),
      options_(std::move(options)),
      rows_(*backend_),
      generation_charge_(std::move(account)) {
  if ((options_.sees_writes || options_.writes_elsewhere) && layout().plain()) {
    committed_.emplace(options_.writes_elsewhere);
  }
  neighbours_->stores.push_back(this);
}

BufferedStore::~BufferedStore() {
  std::vector<BufferedStore*>& stores = neighbours_->stores;
  stores.erase(std::find(stores.begin(), stores.end(), this));
}

BufferedStore::TaskClock& BufferedStore::clock() {
  if (clock_) return *clock_;
  const Clock stored = Clock::Decode(rows_.ReadBackend(Clock::kKey));
  if (layout().duplicates && layout().index == Layout::Index::kNone) recent_.emplace(stored.time);
  if (layout().type == Layout::Type::kSession) sessions_.emplace(stored.time);
  return clock_.emplace(
      TaskClock{stored.time, stored.time, static_cast<uint32_t>(stored.sequence), stored.time});
}

// It looks at the backend on its first call, which must precede the first put.
int64_t& BufferedStore::uncached_until() {
  if (uncached_until_) return *uncached_until_;
  if (layout().windowed())
    return uncached_until_.emplace(layout().duplicates ? INT64_MAX : clock().time);
  return uncached_until_.emplace(backend_->IsSurelyEmpty() ? -1 : INT64_MAX);
}

bool BufferedStore::MayBeStored(std::string_view key) {
  // No window before time 0 is stored.
  return (layout().windowed() ? layout().TimeOf(key) : 0) <= uncached_until();
}

void BufferedStore::BufferRecentRows() {
  if (!recent_) return;
  const size_t open_bytes = rows_.open_bytes();
  recent_->TakeUnwritten([this](const RecentRows::Entry& entry) {
    rows_.SetPassing(layout().RowKey(entry.key, key_scratch_), entry.stored);
  });
  generation_charge_.Add(rows_.open_bytes() - open_bytes);
}

int64_t BufferedStore::Time(ReadMode mode) {
  if (!layout().segmented()) return -1;
  if (mode != ReadMode::kCommitted) return clock().time;
  return Clock::Decode(rows_.ReadBackend(Clock::kKey)).time;
}

int64_t BufferedStore::DroppedBefore() {
  if (!layout().segmented()) return 0;
  return layout().StartOf(Clock::Decode(rows_.ReadBackend(Clock::kKey)).first_segment);
}

int64_t BufferedStore::ExpiryTime() {
  return layout().segmented() ? Clock::Decode(rows_.ReadBackend(Clock::kKey)).expiry_time : -1;
}

NullableBytes BufferedStore::Get(std::string_view key, ReadMode mode) {
  if (layout().windowed() && mode == ReadMode::kCommitted) {
    if (layout().TimeOf(key) < layout().RetainedFrom(ExpiryTime())) return std::nullopt;
  } else if (layout().windowed()) {
    const int64_t time = layout().TimeOf(key);
    const int64_t now = clock().time;
    if (time < layout().Horizon(now) || time > now) return std::nullopt;
    BufferRecentRows();
  }
  const std::string_view row_key = layout().RowKey(key, key_scratch_);
  if (mode == ReadMode::kCommitted) return GetCommitted(row_key);
  if (mode == ReadMode::kLatest) return rows_.Peek(row_key);
  Row* row = rows_.Find(row_key);
  if (layout().type == Layout::Type::kWindow) {
    asked_windows_.Note(layout().TimeOf(key), row != nullptr ? row->unasked : MayBeStored(key));
  }
  if (row != nullptr) {
    (std::exchange(row->unasked, false) ? counters_.misses : counters_.hits)++;
    if (mode == ReadMode::kForwarded && row->change != Row::kNoChange) {
      return ValueBefore(changes_.Of(*row));
    }
    return row->value();
  }
  counters_.misses++;
  if (!MayBeStored(key)) return std::nullopt;
  has_missed_ = true;
  counters_.loads++;
  MakeRoom();
  return rows_.Load(row_key);
}

NullableBytes BufferedStore::GetCommitted(std::string_view row_key) {
  if (!committed_) return rows_.ReadBackend(row_key);
  if (const Row* row = committed_->Find(row_key)) return row->value();
  MakeRoom();
  const bool may_cache = committed_->TakesRows() && !BufferBudget::Instance().Exceeded();
  const NullableBytes stored = rows_.ReadBackend(row_key);
  return may_cache ? committed_->Add(row_key, stored) : stored;
}

size_t BufferedStore::ReadAhead(std::string_view batch) {
  if (layout().type == Layout::Type::kWindow && !layout().duplicates && !batch.empty()) {
    return ReadWindowsAhead(batch);
  }
  const bool is_in_processor_cache = rows_.bytes() < kProcessorCacheBytes;
  if (!layout().plain() || (!std::exchange(has_missed_, false) && is_in_processor_cache)) {
    return kRecordsAhead;
  }
  auto [keys, count] = FirstKeys(batch, kRecordsAhead);
  MakeRoom();
  rows_.KeepMissing(keys);
  if (keys.empty() || !MayBeStored("")) return count;
  has_missed_ = true;
  counters_.loads += keys.size();
  rows_.LoadSome(keys);
  return count;
}

size_t BufferedStore::ReadWindowsAhead(std::string_view batch) {
  const auto [starts, reads] = asked_windows_.Take(PackedReader(batch).NextRecord().offset);
  if (starts.empty()) return kRecordsAhead;
  const auto [keys, count] = FirstKeys(batch, kRecordsAhead / starts.size());
  std::vector<std::string> row_keys;
  row_keys.reserve(keys.size() * starts.size());
  std::string window_key;
  for (const int64_t start : starts) {
    for (const std::string_view key : keys) {
      AppendInt64(window_key.assign(key), start);
      window_key.append(Layout::kSequenceSize, '\0');
      row_keys.emplace_back(layout().RowKey(window_key, key_scratch_));
    }
  }
  std::vector<std::string_view> missing(row_keys.begin(), row_keys.end());
  MakeRoom();
  rows_.KeepMissing(missing);
  counters_.loads += missing.size();
  if (!missing.empty()) rows_.LoadSome(missing);
  return count * reads;
}

std::string_view BufferedStore::Select(const Selection& selection) {
  Recycle(page_);
  if (selection.mode == ReadMode::kCommitted) {
    // A commit on another thread must not come between the reads of the clock and the segments.
    const bool has_segments = layout().segmented();
    const auto snapshot = has_segments ? backend_->Snapshot() : nullptr;
    RowBuffer committed(snapshot ? *snapshot : *backend_);
    const Clock stored = has_segments ? Clock::Decode(committed.ReadBackend(Clock::kKey)) : Clock();
    Layout as_written = layout();
    as_written.time_limit = stored.expiry_time;
    streambed::Select(committed, as_written, stored.time, selection, page_);
    return page_;
  }
  const int64_t now = Time(selection.mode);
  if (recent_ && SelectRecent(*recent_, layout(), now, selection, page_)) return page_;
  if (sessions_ && selection.mode == ReadMode::kTask) {
    MakeRoom();
    if (SelectSessions(*sessions_, rows_, layout(), now, selection, page_)) return page_;
  }
  BufferRecentRows();
  streambed::Select(rows_, layout(), now, selection, page_);
  // A commit would release the cursor, but none may follow a query.
  if (selection.mode == ReadMode::kLatest) rows_.ReleaseCursor();
  return page_;
}

std::string_view BufferedStore::RowsAhead(int64_t time, std::string_view after) {
  Recycle(page_);
  const int64_t now = Time(ReadMode::kTask);
  BufferRecentRows();
  SelectAhead(rows_, layout(), now, std::max<int64_t>(time, -1), after, page_);
  rows_.ReleaseCursor();
  return page_;
}

int64_t BufferedStore::Put(std::string_view batch) {
  const bool had_lost_writes = std::exchange(has_lost_writes_, true);
  int64_t result = kPutLatest;
  size_t read_ahead = 0;
  for (PackedReader reader(batch); !reader.done();) {
    const std::string_view rest = batch.substr(batch.size() - reader.remaining());
    PackedRecord record = reader.NextRecord();
    if (record.partition == kTimeLimit) {
      options_.layout.time_limit = std::max<int64_t>(record.timestamp, -1);
      continue;
    }
    uncached_until();
    if (record.partition == kDeleteIfPresent && !Get(record.key.value_or(""), ReadMode::kTask)) {
      continue;
    }
    uint64_t sum = 0;
    if (record.partition == kAddition || record.partition == kTrustingAddition) {
      if (read_ahead == 0) read_ahead = ReadAhead(rest);
      read_ahead--;
      AddStored(record, sum);
    }
    const size_t bytes = cache_bytes();
    const size_t open_bytes = rows_.open_bytes();
    if (record.partition == kListAppend) {
      AppendToList(record);
    } else {
      result = PutRecord(record);
    }
    generation_charge_.Add(rows_.open_bytes() - open_bytes);
    if (cache_bytes() > bytes) MakeRoom();
  }
  has_lost_writes_ = had_lost_writes;
  return result;
}

void BufferedStore::AddStored(PackedRecord& record, uint64_t& sum) {
  if (!record.key || SizeOf(record.value) != kInt64Size || layout().segmented()) {
    throw Failure("INVALID_ARGUMENT", "An addition needs a key, a Long and a key-value store");
  }
  PackedRecord stored;
  layout().Decode(Get(*record.key, ReadMode::kTask), stored);
  if (!stored.value) return;
  const int64_t total = stored.value->size() == kInt64Size ? Int64At(*stored.value, 0) : INT64_MAX;
  // Serdes.long refuses such totals too. The check catches rows that hold a double or a text.
  if (total > kMaxSafeInteger || total < -kMaxSafeInteger) {
    throw Failure("INVALID_TOPOLOGY",
                  "A row is not a count, so another operator wrote it. Give the store a new name");
  }
  sum = __builtin_bswap64(static_cast<uint64_t>(total) +
                          static_cast<uint64_t>(Int64At(record.value.value_or(""), 0)));
  record.value = std::string_view(reinterpret_cast<const char*>(&sum), kInt64Size);
  if (stored.timestamp > record.timestamp &&
      (record.partition == kTrustingAddition || !IsFarAhead(stored.timestamp))) {
    record.timestamp = stored.timestamp;
  }
}

int64_t BufferedStore::PutRecord(const PackedRecord& record) {
  if (!record.key) throw Failure("INVALID_ARGUMENT", "A store's key cannot be null");
  if (record.partition == kRepeat && layout().segmented()) {
    layout().windowed() ? RepeatWindow(record) : RepeatVersions(record);
    return kPutLatest;
  }
  if (layout().type == Layout::Type::kVersioned) return PutVersioned(record);
  if (layout().duplicates) {
    PutDuplicate(record);
    return kPutLatest;
  }
  bool is_hidden = false;
  if (layout().windowed()) {
    const int64_t time = layout().TimeOf(*record.key);
    int64_t& now = clock().time;
    // An index shows expired rows, so their deletes must be logged.
    is_hidden =
        time > now || (time < layout().Horizon(now) && layout().index == Layout::Index::kNone);
    // A delete past the store's time has no row to delete, so a cache does not log it.
    if (record.value || !options_.caching) now = std::max(now, time);
    if (sessions_) sessions_->Note(*record.key, record.value.has_value());
  }
  Recycle(value_scratch_);
  const std::string_view row_key = layout().RowKey(*record.key, key_scratch_);
  const NullableBytes stored = layout().Encode(record, value_scratch_);
  if (layout().index != Layout::Index::kNone) {
    UpdateIndex(rows_, layout(), *record.key, row_key, stored);
  }
  rows_.Set(row_key, stored, [&](Row& row, bool is_new) {
    if (!options_.caching) return LogNow(record);
    std::optional<NullableBytes> old_value;
    if (is_hidden || (is_new && !MayBeStored(*record.key))) {
      old_value.emplace(std::nullopt);
    } else if (!is_new) {
      old_value.emplace(row.value());
    }
    RememberChange(row, old_value, record);
  });
  return kPutLatest;
}

// Duplicates get Java's sequence numbers, except that ours continue across restarts and skip any
// that are taken.
void BufferedStore::PutDuplicate(PackedRecord record) {
  const int64_t time = layout().TimeOf(record.key.value_or(""));
  TaskClock& now = clock();
  std::string& key = duplicate_scratch_.assign(record.key.value_or(""));
  do {
    now.sequence = (now.sequence + 1) & INT32_MAX;
    if (now.sequence == 0) now.reused_until = now.time;
    const uint32_t big_endian = __builtin_bswap32(now.sequence);
    std::memcpy(&key[key.size() - Layout::kSequenceSize], &big_endian, Layout::kSequenceSize);
  } while (time <= now.reused_until && rows_.Peek(layout().RowKey(key, key_scratch_)));
  record.key = key;
  LogNow(record);
  if (!record.value) return;
  now.time = std::max(now.time, time);
  Recycle(value_scratch_);
  const NullableBytes stored = layout().Encode(record, value_scratch_);
  if (recent_) return generation_charge_.Add(recent_->Add({key, stored.value_or(""), time}));
  const std::string_view row_key = layout().RowKey(key, key_scratch_);
  UpdateIndex(rows_, layout(), key, row_key, stored);
  rows_.SetPassing(row_key, stored);
}

// The row's value at the last flush. It is empty if there was one, but it was not kept.
NullableBytes BufferedStore::ValueBefore(const Change& change) {
  if (change.before == Change::Before::kInRocksDb) return rows_.ReadBackend(change.row->key());
  if (change.before == Change::Before::kAbsent) return std::nullopt;
  return change.extras ? std::string_view(change.extras->old_value) : "";
}

// `old_value` is left out if only the backend knows it.
void BufferedStore::RememberChange(Row& row, std::optional<NullableBytes> old_value,
                                   const PackedRecord& record) {
  const bool is_first = row.change == Row::kNoChange;
  Change& change = changes_.Touch(row);
  // An aggregate keeps its latest timestamp. If a broker refuses that, the record that brought it
  // is the one to name.
  if (is_first || change.timestamp != record.timestamp || !IsFarAhead(record.timestamp)) {
    change.offset = record.offset;
    change.origin = record.origin;
  }
  change.timestamp = record.timestamp;
  size_t grown = 0;
  if (is_first) {
    grown = sizeof(Change);
    generation_charge_.Add(LoggedCost(record));
    const NullableBytes known = old_value.value_or(std::nullopt);
    if (old_value) change.before = known ? Change::Before::kPresent : Change::Before::kAbsent;
    if (known && (keeps_old_values_ || keeps_forwarded_values_)) {
      change.EnsureExtras().old_value = *known;
      grown += sizeof(Change::Extras) + known->size();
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
  generation_charge_.Add(grown);
}

void BufferedStore::Log(PackedRecord record) {
  record.partition = options_.partition;
  if (!options_.copies_headers)
    record.headers = record.value ? options_.headers : std::string_view();
  open_log_->Append(record);
  if (clock_ && options_.caching) {
    clock_->logged_time = std::max(clock_->logged_time, layout().TimeOf(record.key.value_or("")));
  }
}

void BufferedStore::LogNow(const PackedRecord& record) {
  generation_charge_.Add(LoggedCost(record));
  Log(record);
}

size_t BufferedStore::EvictableBytes() const {
  return rows_.EvictableBytes() + (recent_ ? recent_->EvictableBytes() : 0) +
         (sessions_ ? sessions_->EvictableBytes() : 0) +
         (committed_ ? committed_->EvictableBytes() : 0);
}

bool BufferedStore::Evict() {
  if (recent_ && recent_->Evict()) return true;
  if (sessions_ && sessions_->EvictableBytes() > rows_.EvictableBytes()) {
    return sessions_->Evict(clock().time);
  }
  if (committed_ && committed_->EvictableBytes() > rows_.EvictableBytes())
    return committed_->Evict();
  const int64_t all = layout().windowed() && clock_ ? clock_->time : INT64_MAX;
  uncached_until_ = std::max(uncached_until_.value_or(all), all);
  return rows_.Evict();
}

void BufferedStore::MakeRoom() {
  if (BufferBudget::Instance().Exceeded()) neighbours_->MakeRoom(this);
}

}  // namespace streambed
