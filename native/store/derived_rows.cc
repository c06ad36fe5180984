#include "store/derived_rows.h"

#include <optional>
#include <string>

#include "store/segment_walk.h"

namespace streambed {
namespace {

std::string HistoryKey(std::string_view key, int64_t segment, uint64_t time) {
  std::string row_key;
  StartKeyInSegment(row_key, segment, key);
  AppendInt64(row_key, time);
  return row_key;
}

}  // namespace

void UpdateIndex(RowBuffer& rows, const Layout& layout, std::string_view key,
                 std::string_view row_key, const NullableBytes& stored) {
  std::string entry;
  if (layout.windowed()) {
    const Row* row = rows.Find(row_key);
    if (row != nullptr && row->value() && stored) return;
    rows.SetPassing(layout.IndexKey(key, 0, entry), stored ? NullableBytes("") : std::nullopt);
    return;
  }
  const auto time_of = [&](const NullableBytes& value) {
    return value ? std::optional(layout.IndexTime(key, *value)) : std::nullopt;
  };
  const std::optional<int64_t> old_time = time_of(rows.Peek(row_key));
  const std::optional<int64_t> new_time = time_of(stored);
  if (old_time == new_time) return;
  if (old_time) rows.SetPassing(layout.IndexKey(key, *old_time, entry), std::nullopt);
  if (new_time) rows.SetPassing(layout.IndexKey(key, *new_time, entry), "");
}

void VisitHistory(RowBuffer& rows, const Layout& layout, std::string_view key, int64_t after,
                  int64_t until, const std::function<bool(int64_t, std::string_view)>& visit) {
  if (after >= until) return;
  WalkSegments(rows, layout.SegmentOf(after), layout.SegmentOf(until), [&](int64_t segment) {
    const std::string lower = HistoryKey(key, segment, after + 1);
    const std::string upper = HistoryKey(key, segment, static_cast<uint64_t>(until) + 1);
    for (RowBuffer::Cursor row(rows, {lower, upper}); row.valid(); row.Next()) {
      if (!visit(Int64At(row.key(), row.key().size() - kInt64Size), row.value())) return false;
    }
    return true;
  });
}

int64_t NextVersionTime(RowBuffer& rows, const Layout& layout, std::string_view key, int64_t time,
                        int64_t now) {
  std::string latest_key;
  const NullableBytes latest = rows.Peek(layout.RowKey(key, latest_key));
  int64_t next_time = kPutLatest;
  if (latest && Int64At(*latest, 0) <= time) return next_time;
  VisitHistory(rows, layout, key, time, now, [&](int64_t found, std::string_view /*version*/) {
    next_time = found;
    return false;
  });
  return next_time;
}

void PutVersion(RowBuffer& rows, const Layout& layout, const PackedRecord& record,
                int64_t next_time) {
  const int64_t time = record.timestamp;
  const std::string_view key = record.key.value_or("");
  std::string scratch;
  // This row has the version that was valid at the record's time, and gets the record's.
  const std::string row_key = next_time == kPutLatest
                                  ? std::string(layout.RowKey(key, scratch))
                                  : HistoryKey(key, layout.SegmentOf(next_time), next_time);
  const std::string valid(rows.Peek(row_key).value_or(""));
  // Only a restore meets this: the record's version ended in history that has been dropped.
  if (!valid.empty() && Int64At(valid, 0) > time) return;

  const std::string own_key = HistoryKey(key, layout.SegmentOf(time), time);
  const bool replaces = valid.empty() ? rows.Peek(own_key).has_value() : Int64At(valid, 0) == time;
  if (!replaces) rows.SetPassing(own_key, valid);

  const NullableBytes stored = layout.Encode(record, scratch);
  if (next_time == kPutLatest) {
    rows.Set(row_key, stored);
  } else {
    rows.SetPassing(row_key, stored.value_or(""));
  }
}

}  // namespace streambed
