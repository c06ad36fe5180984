#include "store/changelog.h"

#include <algorithm>
#include <cstdint>

#include "rocksdb/lease.h"
#include "store/derived_rows.h"
#include "store/key_sort.h"
#include "store/row_buffer.h"
#include "store/version_header.h"

namespace streambed {
namespace {

// A chunk is copied to JavaScript and sent as one batch, so this bounds each step of a commit.
constexpr size_t kChunkBytes = size_t{256} << 10;

// A local record with this as its partition has a key that the backend surely lacks.
constexpr int32_t kNewKey = -2;

void AddSorted(rocksdb::WriteBatch& batch, const std::vector<std::string>& chunks,
               const Layout& layout, bool is_local) {
  const std::vector<SortItem> items = SortByKey(chunks);
  std::string scratch;
  for (size_t index = 0; index < items.size(); index++) {
    const SortItem& item = items[index];
    if (index + 8 < items.size()) __builtin_prefetch(items[index + 8].record);
    if (index + 1 < items.size() && items[index + 1].HasKeyOf(item)) continue;
    const PackedRecord record = PackedReader({item.record, item.record_size}).NextRecord();
    const NullableBytes value = layout.Encode(record, scratch);
    // Most sessions are merged away at once, and their tombstones would slow every later scan.
    if (!value && is_local && record.partition == kNewKey) continue;
    Check(value ? batch.Put(item.key(), *value) : batch.Delete(item.key()));
  }
}

template <typename Visit>
void ForEachRecord(const std::vector<std::string>& chunks, Visit&& visit) {
  for (const std::string& chunk : chunks) {
    for (PackedReader reader(chunk); !reader.done();) {
      const PackedRecord record = reader.NextRecord();
      if (record.key) visit(record);
    }
  }
}

void AddLocal(Changelog& local, std::string_view row_key, const NullableBytes& stored,
              bool is_new = false) {
  PackedRecord record;
  if (is_new) record.partition = kNewKey;
  record.key = row_key;
  record.value = stored;
  local.Append(record);
}

void Advance(Clock& clock, const Layout& layout, const PackedRecord& record) {
  const std::string_view key = record.key.value_or("");
  const int64_t time = layout.TimeOf(key);
  if (layout.duplicates) {
    clock.sequence = std::max(clock.sequence, Int64At(key, key.size() - kInt64Size) & INT32_MAX);
    if (!record.value) return;
  }
  clock.time = std::max(clock.time, time);
}

void Expire(Clock& clock, const Layout& layout, int64_t keep_from) {
  clock.expiry_time = std::max(clock.expiry_time, std::min(clock.time, layout.time_limit));
  const int64_t horizon = std::min(clock.expiry_time - layout.retention, keep_from);
  clock.first_segment = std::max(clock.first_segment, layout.SegmentOf(horizon));
}

void AddWindows(Changelog& local, const std::vector<std::string>& chunks, const Layout& layout,
                const Clock& before, const Clock& clock) {
  std::string key_scratch;
  std::string value_scratch;
  ForEachRecord(chunks, [&](const PackedRecord& record) {
    const std::string_view key = record.key.value_or("");
    const int64_t time = layout.TimeOf(key);
    if (time < 0 || layout.SegmentOf(time) < clock.first_segment) return;
    // As in Java, a null among duplicates deletes nothing.
    if (layout.duplicates && !record.value) return;
    const bool is_new = time > before.time;
    AddLocal(local, layout.RowKey(key, key_scratch), layout.Encode(record, value_scratch), is_new);
    if (layout.index == Layout::Index::kNone) return;
    AddLocal(local, layout.IndexKey(key, time, key_scratch),
             record.value ? NullableBytes("") : std::nullopt, is_new);
  });
}

void AddVersion(RowBuffer& rows, const Layout& layout, PackedRecord record, int64_t& now) {
  int64_t next_time = kPutLatest;
  if (const std::optional<VersionHeader> header = VersionHeader::Find(record.headers)) {
    record.timestamp = header->time;
    next_time = header->next_time;
  } else {
    // Java logs the puts that it rejects, and a table's source topic has them too, so they are
    // skipped here. But a store whose time was past its limit may have accepted any put.
    if (record.timestamp < layout.RetainedFrom(now) && now <= layout.time_limit) return;
    next_time = NextVersionTime(rows, layout, record.key.value_or(""), record.timestamp, now);
  }
  PutVersion(rows, layout, record, next_time);
  now = std::max(now, record.timestamp);
}

// For the layouts in which a record's rows depend on what the store holds.
void AddByReading(Changelog& local, const std::vector<std::string>& chunks, const Layout& layout,
                  RowBuffer& rows, Clock& clock) {
  std::string key_scratch;
  std::string value_scratch;
  ForEachRecord(chunks, [&](const PackedRecord& record) {
    if (layout.segmented()) {
      AddVersion(rows, layout, record, clock.time);
      return;
    }
    const std::string_view row_key = layout.RowKey(record.key.value_or(""), key_scratch);
    const NullableBytes stored = layout.Encode(record, value_scratch);
    UpdateIndex(rows, layout, record.key.value_or(""), row_key, stored);
    rows.Set(row_key, stored);
  });
  std::string first_key;
  if (layout.segmented()) {
    Expire(clock, layout, INT64_MAX);
    StartSegment(first_key, clock.first_segment);
  }
  for (const Row* row : rows.open_rows()) {
    if (row->key() >= first_key) AddLocal(local, row->key(), row->value());
  }
}

void DropSegments(rocksdb::WriteBatch& batch, const Layout& layout, int64_t first, int64_t end) {
  std::string lower;
  std::string upper;
  StartSegment(lower, first);
  StartSegment(upper, end);
  Check(batch.DeleteRange(lower, upper));
  if (layout.index == Layout::Index::kNone) return;
  StartIndexTime(lower, layout.StartOf(first));
  StartIndexTime(upper, layout.StartOf(end));
  Check(batch.DeleteRange(lower, upper));
}

}  // namespace

size_t Changelog::bytes() const {
  size_t bytes = 0;
  for (const std::string& chunk : chunks_) bytes += chunk.size();
  return bytes;
}

void Changelog::Append(const PackedRecord& record) {
  if (chunks_.empty() || chunks_.back().size() >= kChunkBytes) {
    // Only a store that has filled one chunk gets room for a whole one at once.
    const size_t room = chunks_.empty() ? 0 : kChunkBytes + 1024;
    chunks_.emplace_back().reserve(room);
    charge_.Add(chunks_.back().capacity());
  }
  std::string& chunk = chunks_.back();
  const size_t capacity = chunk.capacity();
  AppendRecord(chunk, record);
  charge_.Add(chunk.capacity() - capacity);
}

void Changelog::AppendChunk(std::string_view batch) {
  charge_.Add(chunks_.emplace_back(batch).capacity());
}

void Changelog::AddTo(rocksdb::WriteBatch& batch, const Backend& backend, const Layout& layout,
                      int64_t keep_from) const {
  if (layout.plain()) return AddSorted(batch, chunks_, layout, false);
  if (chunks_.empty() && !layout.segmented()) return;
  RowBuffer rows(backend);
  const Clock before = layout.segmented() ? Clock::Decode(rows.ReadBackend(Clock::kKey)) : Clock();
  Clock clock = before;
  Changelog local;
  if (layout.windowed()) {
    ForEachRecord(chunks_, [&](const PackedRecord& record) { Advance(clock, layout, record); });
    Expire(clock, layout, layout.index == Layout::Index::kNone ? INT64_MAX : keep_from);
    AddWindows(local, chunks_, layout, before, clock);
  } else {
    AddByReading(local, chunks_, layout, rows, clock);
  }
  AddSorted(batch, local.chunks_, Layout(), true);
  if (clock.first_segment > before.first_segment && before.time >= 0) {
    DropSegments(batch, layout, before.first_segment, clock.first_segment);
  }
  const std::string stored = clock.Encode();
  if (stored != before.Encode()) Check(batch.Put(Clock::kKey, stored));
}

}  // namespace streambed
