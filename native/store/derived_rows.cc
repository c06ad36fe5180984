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

int64_t PutVersion(RowBuffer& rows, const Layout& layout, const PackedRecord& record,
                   int64_t& now) {
  const int64_t time = record.timestamp;
  if (time < layout.RetainedFrom(now)) return kPutRejected;
  const std::string_view key = record.key.value_or("");
  std::string latest_key;
  layout.RowKey(key, latest_key);

  // The version that is valid at this time is in the first history row after it, or is the latest.
  std::string valid(rows.Peek(latest_key).value_or(""));
  int64_t next_time = kPutLatest;
  if (valid.empty() || Int64At(valid, 0) > time) {
    VisitHistory(rows, layout, key, time, now, [&](int64_t found, std::string_view version) {
      next_time = found;
      valid = version;
      return false;
    });
  }
  now = std::max(now, time);

  const std::string own_key = HistoryKey(key, layout.SegmentOf(time), time);
  const bool replaces = valid.empty() ? rows.Peek(own_key).has_value() : Int64At(valid, 0) == time;
  if (!replaces) rows.SetPassing(own_key, valid);

  std::string scratch;
  const NullableBytes stored = layout.Encode(record, scratch);
  if (next_time == kPutLatest) {
    rows.Set(latest_key, stored);
  } else {
    rows.SetPassing(HistoryKey(key, layout.SegmentOf(next_time), next_time), stored.value_or(""));
  }
  return next_time;
}

}  // namespace streambed
