// How a BufferedStore logs versions, and logs rows again so that its changelog can be truncated.
#include <algorithm>

#include "store/buffered_store.h"
#include "store/derived_rows.h"
#include "store/version_header.h"

namespace streambed {

// A key's last record in the changelog is always its latest version, because that is the record
// that compaction keeps. So a rejected put is not logged, and the latest follows any older version.
int64_t BufferedStore::PutVersioned(const PackedRecord& record) {
  TaskClock& now = clock();
  const int64_t time = record.timestamp;
  if (time < layout().Horizon(now.time)) return kPutRejected;
  const int64_t next_time =
      NextVersionTime(rows_, layout(), record.key.value_or(""), time, now.time);
  PackedRecord bare = record;
  bare.headers = {};
  // A restore that starts at a pass may not know the versions ahead of the limit yet.
  const bool needs_header = time < layout().RetainedFrom(now.time) ||
                            (next_time != kPutLatest && now.time > layout().time_limit);
  needs_header ? LogWithHeader(bare, next_time) : LogNow(record);
  PutVersion(rows_, layout(), record, next_time);
  now.time = std::max(now.time, time);
  if (next_time != kPutLatest) RepeatLatest(bare, next_time);
  return next_time;
}

void BufferedStore::RepeatWindow(PackedRecord record) {
  const std::string_view key = record.key.value_or("");
  BufferRecentRows();
  record.timestamp = layout().TimeOf(key);
  layout().Decode(rows_.Peek(layout().RowKey(key, key_scratch_)), record);
  if (!record.value) throw Failure("INVALID_STATE", "A key has no row to repeat");
  const std::string headers = options_.headers + std::string(record.headers);
  record.headers = headers;
  record.partition = options_.partition;
  generation_charge_.Add(LoggedCost(record) + headers.size());
  open_log_->Append(record);
}

void BufferedStore::RepeatVersions(const PackedRecord& record) {
  const std::string_view key = record.key.value_or("");
  int64_t begin = kPutLatest;
  const auto repeat = [&](int64_t end, std::string_view version) {
    // An empty row is a delete, which began where the row before it ended.
    PackedRecord past{record.offset, begin, -1, record.origin, key, std::nullopt, {}};
    if (!version.empty()) layout().Decode(version, past);
    if (past.timestamp != kPutLatest) LogWithHeader(past, end);
    begin = end;
    return true;
  };
  VisitHistory(rows_, layout(), key, std::max<int64_t>(record.timestamp, -1), clock().time, repeat);
  RepeatLatest(record, begin);
}

void BufferedStore::RepeatLatest(PackedRecord record, int64_t known_time) {
  const std::string_view key = record.key.value_or("");
  const int64_t now = clock().time;
  record.timestamp = known_time;
  layout().Decode(rows_.Peek(layout().RowKey(key, key_scratch_)), record);
  if (!record.value) {
    if (known_time == kPutLatest) throw Failure("INVALID_STATE", "A key has no version to repeat");
    // A delete leaves no row of its own. Its time is that of the key's last history row.
    VisitHistory(rows_, layout(), key, known_time, now, [&](int64_t time, std::string_view) {
      record.timestamp = time;
      return true;
    });
  }
  LogWithHeader(record, kPutLatest);
}

void BufferedStore::LogWithHeader(PackedRecord record, int64_t next_time) {
  std::string headers(record.headers);
  VersionHeader{record.timestamp, next_time}.AppendTo(headers);
  record.headers = headers;
  record.partition = options_.partition;
  // A version that ended before Java's history begins is one that Java should skip.
  const int64_t earliest = layout().RetainedFrom(clock().time);
  if (next_time == kPutLatest || next_time > earliest) {
    record.timestamp = std::max(record.timestamp, earliest);
  }
  generation_charge_.Add(LoggedCost(record) + headers.size());
  open_log_->Append(record);
}

}  // namespace streambed
