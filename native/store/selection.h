// Ordered reads of every kind of store. lib/state/native/row-scan.ts says what a selection means.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "store/layout.h"
#include "store/recent_rows.h"
#include "store/recent_sessions.h"
#include "store/row_buffer.h"

namespace streambed {

// The numbers are shared with lib/state/native/addon.ts.
enum class ReadMode : uint8_t {
  kTask = 0,       // Sees uncommitted writes, and caches what it reads.
  kLatest = 1,     // Sees uncommitted writes, and leaves the cache alone.
  kCommitted = 2,  // Sees the backend only.
  kForwarded = 3,  // For Get: as kTask, but without the changes that TakeChanges has yet to give.
};

ReadMode ToReadMode(size_t number);

struct Selection {
  KeySpan keys;
  // Selects only the key `keys.lower`.
  bool one_key = false;
  bool by_time = false;
  int64_t from = 0;
  int64_t to = 0;
  int64_t latest_start = 0;
  NullableBytes after;
  int64_t after_time = 0;
  size_t max_rows = 1;
  ReadMode mode = ReadMode::kTask;

  // From lib/state/native/select-request.ts. The views point into `request`.
  static Selection Parse(std::string_view request);
};

// Sets `page` to a packed batch of changelog records, each with its time as its offset. If more
// may follow, a record without a key ends it. `now` is the store's time.
void Select(RowBuffer& rows, const Layout& layout, int64_t now, const Selection& selection,
            std::string& page);

// As Select, but from `recent` alone. Returns false if that may lack some of the rows.
bool SelectRecent(RecentRows& recent, const Layout& layout, int64_t now, const Selection& selection,
                  std::string& page);

// As Select, but without a scan if `sessions` knows the key. Returns false if it cannot answer.
bool SelectSessions(RecentSessions& sessions, RowBuffer& rows, const Layout& layout, int64_t now,
                    const Selection& selection, std::string& page);

// Sets `page` to the next rows whose time is after `time`. They come in the order of the files,
// which is the cheapest however many segments they lie in. Each record has a changelog key, and its
// value is the `after` that resumes from it. A versioned store gives the keys that have history
// rows after `time`, each at its last one. An empty page is the end.
void SelectAhead(RowBuffer& rows, const Layout& layout, int64_t now, int64_t time,
                 std::string_view after, std::string& page);

// Infinities become the ends of the range.
int64_t ToTime(double time);

}  // namespace streambed
