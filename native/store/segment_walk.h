// Visits the segments of a span in a time that depends on how many have rows, not on its length.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "store/layout.h"
#include "store/row_buffer.h"

namespace streambed {

// The first segment on the way from `from` to `last`, in either direction, that may have rows.
inline int64_t SkipEmptySegments(RowBuffer& rows, int64_t from, int64_t last) {
  // A retention spans no more segments, so only a store whose expiry is held back pays for a seek.
  constexpr int64_t kFewSegments = 4;
  if (std::abs(last - from) <= kFewSegments) return from;
  const auto [least, most] = std::minmax(from, last);
  std::string lower;
  std::string upper;
  StartSegment(lower, least);
  StartSegment(upper, most + 1);
  const RowBuffer::Cursor row(rows, {lower, upper, last < from});
  return row.valid() ? std::clamp(Int64At(row.key(), 1), least, most) : last;
}

// Calls `visit` with each such segment, while it returns true.
template <typename Visit>
void WalkSegments(RowBuffer& rows, int64_t from, int64_t last, Visit&& visit) {
  for (int64_t segment = from;; segment += from < last ? 1 : -1) {
    segment = SkipEmptySegments(rows, segment, last);
    if (!visit(segment) || segment == last) return;
  }
}

}  // namespace streambed
