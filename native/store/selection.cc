#include "store/selection.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <optional>
#include <vector>

#include "store/derived_rows.h"
#include "store/segment_walk.h"

namespace streambed {
namespace {

constexpr size_t kPageBytes = size_t{256} << 10;
enum Flag : uint8_t { kOneKey = 1, kReverse = 2, kByTime = 4 };

// Local keys in [lower, upper).
struct Bounds {
  std::string lower;
  std::optional<std::string> upper;

  [[nodiscard]] KeySpan Span(bool reverse) const {
    return {lower, upper ? NullableBytes(*upper) : std::nullopt, reverse};
  }

  // Narrows the bounds to what comes after `key` in the scan's direction.
  void Pass(std::string key, bool reverse) {
    if (!reverse) {
      if (key >= lower) lower = std::move(key) + '\0';
    } else if (!upper || key < *upper) {
      upper = std::move(key);
    }
  }
};

class PageWriter {
 public:
  PageWriter(const Layout& layout, size_t max_rows, std::string& page)
      : layout_(layout), max_rows_(max_rows), page_(page) {
    page.clear();
  }

  // Returns whether the page has room for more.
  bool Add(std::string_view key, std::string_view stored, int64_t time) {
    PackedRecord record;
    record.key = key;
    record.offset = time;
    layout_.Decode(stored, record);
    AppendRecord(page_, record);
    if (++count_ < max_rows_ && page_.size() < kPageBytes) return true;
    AppendRecord(page_, PackedRecord());
    return false;
  }

 private:
  const Layout& layout_;
  size_t max_rows_;
  std::string& page_;
  size_t count_ = 0;
};

class Selector : private PageWriter {
 public:
  Selector(RowBuffer& rows, const Layout& layout, int64_t now, const Selection& selection,
           std::string& page)
      : PageWriter(layout, selection.max_rows, page),
        rows_(rows),
        layout_(layout),
        now_(now),
        selection_(selection) {}

  void Keys() {
    const KeySpan& keys = selection_.keys;
    Bounds bounds{std::string(layout_.RowKey(keys.lower, scratch_)), std::nullopt};
    if (selection_.one_key) {
      bounds.upper = bounds.lower + '\0';
    } else if (keys.upper) {
      bounds.upper = layout_.RowKey(*keys.upper, scratch_);
    } else if (!layout_.plain()) {
      bounds.upper = std::string(1, static_cast<char>(bounds.lower[0] + 1));
    }
    if (selection_.after) {
      bounds.Pass(std::string(layout_.RowKey(*selection_.after, scratch_)), keys.reverse);
    }
    if (bounds.upper == bounds.lower + '\0') {
      // A lookup can use Bloom filters, and needs no sorted rows.
      if (const NullableBytes stored = rows_.Peek(bounds.lower)) AddRow(bounds.lower, *stored);
      return;
    }
    const KeySpan span = bounds.Span(keys.reverse);
    const auto row = keys.reverse ? std::make_unique<RowBuffer::Cursor>(rows_, span)
                                  : rows_.FromFront(span, RowBuffer::kRows, !selection_.after);
    while (row->valid() && AddRow(row->key(), row->value())) row->Next();
  }

  void Windows() {
    from_ = std::max(selection_.from, layout_.Horizon(now_));
    to_ = std::min(selection_.to, now_);
    if (from_ > to_) return;
    const int64_t first = layout_.SegmentOf(from_);
    const int64_t last = layout_.SegmentOf(to_);
    const bool reverse = selection_.keys.reverse;
    if (selection_.one_key) {
      WalkSegments(rows_, reverse ? last : first, reverse ? first : last, [&](int64_t segment) {
        const Bounds bounds = BoundsIn(segment);
        for (RowBuffer::Cursor row(rows_, bounds.Span(reverse)); row.valid(); row.Next()) {
          if (!AddWindow(row)) return false;
        }
        return true;
      });
      return;
    }
    std::deque<RowBuffer::Cursor> segments;
    WalkSegments(rows_, first, last, [&](int64_t segment) {
      segments.emplace_back(rows_, BoundsIn(segment).Span(reverse));
      if (!segments.back().valid()) segments.pop_back();
      return true;
    });
    for (RowBuffer::Cursor* row = nullptr; (row = NextOf(segments)) != nullptr; row->Next()) {
      if (!AddWindow(*row)) return;
    }
  }

  void Index() {
    Bounds bounds{"", std::string(1, Layout::kIndexTag + 1)};
    StartIndexTime(bounds.lower, selection_.from);
    if (selection_.to < INT64_MAX) StartIndexTime(bounds.upper.emplace(), selection_.to + 1);
    if (selection_.after) {
      bounds.Pass(std::string(layout_.IndexKey(*selection_.after, selection_.after_time, scratch_)),
                  false);
    }
    std::string row_key;
    const auto entry = rows_.FromFront(bounds.Span(false), RowBuffer::kIndex, !selection_.after);
    for (; entry->valid(); entry->Next()) {
      const std::string_view key = layout_.KeyOfIndexEntry(entry->key(), scratch_);
      const int64_t time = TimeOfIndexEntry(entry->key());
      const NullableBytes stored = rows_.Peek(layout_.RowKey(key, row_key));
      // A commit on another thread may have moved or dropped the row since the cursor was made.
      if (!stored || layout_.IndexTime(key, *stored) != time || StartsTooLate(key)) continue;
      if (!Add(key, *stored, time)) return;
    }
  }

  void Versions() {
    const std::string_view key = selection_.keys.lower;
    const int64_t to = selection_.to;
    if (selection_.from > to || (selection_.after && selection_.after_time < 0)) return;
    const int64_t from = std::max({selection_.from, layout_.Horizon(now_),
                                   selection_.after ? selection_.after_time : int64_t{0}});
    const std::string latest(rows_.Peek(layout_.RowKey(key, scratch_)).value_or(""));
    const int64_t latest_time = latest.empty() ? now_ : Int64At(latest, 0);
    bool goes_on = true;
    if (from <= to) {
      VisitHistory(rows_, layout_, key, from, std::min(latest_time, now_),
                   [&](int64_t time, std::string_view version) {
                     goes_on = (version.empty() || Add(key, version, time)) && time <= to;
                     return goes_on;
                   });
    }
    if (goes_on && !latest.empty() && latest_time <= to) Add(key, latest, kPutLatest);
  }

 private:
  Bounds BoundsIn(int64_t segment) {
    const KeySpan& keys = selection_.keys;
    Bounds bounds;
    StartKeyInSegment(bounds.lower, segment, keys.lower);
    std::string& upper = bounds.upper.emplace();
    if (selection_.one_key) {
      upper = bounds.lower;
      AppendInt64(bounds.lower, from_);
      AppendInt64(upper, static_cast<uint64_t>(to_) + 1);
    } else if (keys.upper) {
      StartKeyInSegment(upper, segment, *keys.upper);
    } else {
      StartSegment(upper, segment + 1);
    }
    if (selection_.after) {
      std::string after;
      StartSegment(after, segment);
      after += layout_.RowKey(*selection_.after, scratch_).substr(Layout::kSegmentPrefixSize);
      bounds.Pass(std::move(after), keys.reverse);
    }
    return bounds;
  }

  // The cursor whose row comes first, whatever its segment.
  RowBuffer::Cursor* NextOf(std::deque<RowBuffer::Cursor>& segments) const {
    const auto order = [](const RowBuffer::Cursor& row) {
      return row.key().substr(std::min(Layout::kSegmentPrefixSize, row.key().size()));
    };
    RowBuffer::Cursor* next = nullptr;
    for (RowBuffer::Cursor& row : segments) {
      if (!row.valid()) continue;
      if (next == nullptr || (order(row) < order(*next)) != selection_.keys.reverse) next = &row;
    }
    return next;
  }

  [[nodiscard]] bool StartsTooLate(std::string_view key) const {
    return layout_.type == Layout::Type::kSession &&
           Int64At(key, key.size() - kInt64Size) > selection_.latest_start;
  }

  bool AddWindow(const RowBuffer::Cursor& row) {
    const std::string_view key = layout_.ChangelogKey(row.key(), scratch_);
    const int64_t time = layout_.TimeOf(key);
    return time < from_ || time > to_ || StartsTooLate(key) || Add(key, row.value(), time);
  }

  bool AddRow(std::string_view row_key, std::string_view stored) {
    return Add(layout_.ChangelogKey(row_key, scratch_), stored, -1);
  }

  RowBuffer& rows_;
  const Layout& layout_;
  int64_t now_;
  const Selection& selection_;
  // The selection's times, cut to those that are live.
  int64_t from_ = 0;
  int64_t to_ = 0;
  std::string scratch_;
};

// The windows of the key's sessions that end in [from, now], or one more than a list can hold.
std::string ScanSessions(RowBuffer& rows, const Layout& layout, std::string_view key, int64_t from,
                         int64_t now) {
  std::string windows;
  std::string lower;
  std::string upper;
  WalkSegments(rows, layout.SegmentOf(from), layout.SegmentOf(now), [&](int64_t segment) {
    StartKeyInSegment(lower, segment, key);
    AppendInt64(upper = lower, static_cast<uint64_t>(now) + 1);
    AppendInt64(lower, from);
    for (RowBuffer::Cursor row(rows, {lower, upper}); row.valid(); row.Next()) {
      windows += row.key().substr(row.key().size() - RecentSessions::kWindowSize);
      if (windows.size() > RecentSessions::kMostBytes) return false;
    }
    return true;
  });
  return windows;
}

}  // namespace

ReadMode ToReadMode(size_t number) {
  if (number > static_cast<size_t>(ReadMode::kForwarded)) {
    throw Failure("INVALID_ARGUMENT", "The read mode must be 0 to 3");
  }
  return static_cast<ReadMode>(number);
}

int64_t ToTime(double time) {
  constexpr double kLimit = 9223372036854775808.0;
  if (std::isnan(time)) throw Failure("INVALID_ARGUMENT", "A time cannot be NaN");
  return time >= kLimit ? INT64_MAX : static_cast<int64_t>(std::max(time, -kLimit));
}

Selection Selection::Parse(std::string_view request) {
  PackedReader reader(request);
  Selection selection;
  selection.from = ToTime(std::ceil(reader.Take<double>()));
  for (int64_t* time : {&selection.to, &selection.latest_start, &selection.after_time}) {
    *time = ToTime(std::floor(reader.Take<double>()));
  }
  selection.max_rows = reader.Take<uint32_t>();
  const auto flags = reader.Take<uint32_t>();
  selection.one_key = (flags & kOneKey) != 0;
  selection.keys.reverse = (flags & kReverse) != 0;
  selection.by_time = (flags & kByTime) != 0;
  selection.mode = ToReadMode(reader.Take<uint32_t>());
  selection.keys.lower = reader.TakeNullable(reader.Take<int32_t>()).value_or("");
  selection.keys.upper = reader.TakeNullable(reader.Take<int32_t>());
  selection.after = reader.TakeNullable(reader.Take<int32_t>());
  return selection;
}

bool SelectRecent(RecentRows& recent, const Layout& layout, int64_t now, const Selection& selection,
                  std::string& page) {
  if (!selection.one_key || selection.by_time || selection.keys.reverse) return false;
  const std::string_view key = selection.keys.lower;
  int64_t from = std::max(selection.from, layout.Horizon(now));
  const std::string_view after = selection.after.value_or("");
  if (selection.after) {
    from = std::max(from, layout.TimeOf(after));
    if (after.substr(0, after.size() - layout.suffix_size()) != key) return false;
  }
  thread_local std::vector<RecentRows::Entry> found;
  if (!recent.Find(key, from, std::min(selection.to, now), found)) return false;
  PageWriter writer(layout, selection.max_rows, page);
  for (const RecentRows::Entry& entry : found) {
    if (entry.key > after && !writer.Add(entry.key, entry.stored, entry.time)) break;
  }
  return true;
}

bool SelectSessions(RecentSessions& sessions, RowBuffer& rows, const Layout& layout, int64_t now,
                    const Selection& selection, std::string& page) {
  if (!selection.one_key || selection.by_time || selection.keys.reverse || selection.after) {
    return false;
  }
  const std::string_view user_key = selection.keys.lower;
  const int64_t from = std::max(selection.from, layout.Horizon(now));
  if (from > now) return false;
  NullableBytes windows = sessions.Find(user_key, from);
  if (!windows && sessions.WantsLoad()) {
    sessions.Load(user_key, from, ScanSessions(rows, layout, user_key, from, now));
    windows = sessions.Find(user_key, from);
  }
  if (!windows) return false;
  std::string key;
  std::string row_key;
  PageWriter writer(layout, selection.max_rows, page);
  for (size_t at = 0; at < windows->size(); at += RecentSessions::kWindowSize) {
    const int64_t end = Int64At(*windows, at);
    if (end > selection.to) break;
    if (end < from || Int64At(*windows, at + kInt64Size) > selection.latest_start) continue;
    key.assign(user_key).append(windows->substr(at, RecentSessions::kWindowSize));
    const NullableBytes stored = rows.Peek(layout.RowKey(key, row_key));
    if (stored && !writer.Add(key, *stored, end)) break;
  }
  return true;
}

void SelectAhead(RowBuffer& rows, const Layout& layout, int64_t now, int64_t time,
                 std::string_view after, std::string& page) {
  page.clear();
  if (!layout.segmented() || time >= now) return;
  Bounds bounds{"", std::string(1, Layout::kIndexTag)};
  StartSegment(bounds.lower, layout.SegmentOf(time + 1));
  bounds.Pass(std::string(after), false);
  std::string scratch;
  for (RowBuffer::Cursor row(rows, bounds.Span(false)); row.valid() && page.size() < kPageBytes;
       row.Next()) {
    const std::string_view row_key = row.key();
    const bool is_window = layout.windowed();
    const std::string_view key =
        is_window ? layout.ChangelogKey(row_key, scratch) : layout.UserKey(row_key, scratch);
    const int64_t row_time =
        is_window ? layout.TimeOf(key) : Int64At(row_key, row_key.size() - kInt64Size);
    if (row_time <= time) continue;
    if (!is_window && NextVersionTime(rows, layout, key, row_time, now) != kPutLatest) continue;
    AppendRecord(page, {-1, -1, -1, -1, key, row_key, {}});
  }
}

void Select(RowBuffer& rows, const Layout& layout, int64_t now, const Selection& selection,
            std::string& page) {
  Selector selector(rows, layout, now, selection, page);
  if (!selection.by_time) return layout.windowed() ? selector.Windows() : selector.Keys();
  const bool is_versioned = layout.type == Layout::Type::kVersioned;
  const bool has_times = is_versioned || layout.index != Layout::Index::kNone;
  if (!has_times || selection.keys.reverse || selection.one_key != is_versioned) {
    throw Failure("INVALID_ARGUMENT",
                  "A read by time goes forwards, over a time index or the versions of one key");
  }
  is_versioned ? selector.Versions() : selector.Index();
}

}  // namespace streambed
