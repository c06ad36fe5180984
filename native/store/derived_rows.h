// The rows that follow from a changelog record and from what the store held before it. A task's
// put and the write of a changelog both use these, so they agree.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "store/layout.h"
#include "store/row_buffer.h"

namespace streambed {

// What a put returns, unless it is when the next version begins. lib/state/partition/timed-stores.ts has
// them.
constexpr int64_t kPutLatest = -1;
constexpr int64_t kPutRejected = -2;

// Call it before the row at `row_key` is set to `stored`. `key` is the changelog's.
void UpdateIndex(RowBuffer& rows, const Layout& layout, std::string_view key,
                 std::string_view row_key, const NullableBytes& stored);

// When the version after this time begins, or kPutLatest if the key has none. `now` is the store's
// time, and no history after `time` may have been dropped.
int64_t NextVersionTime(RowBuffer& rows, const Layout& layout, std::string_view key, int64_t time,
                        int64_t now);

// Every put at a time leaves a history row for that time, which holds the version that it ended,
// or nothing. So a row is of no use once its time is past, and expires with its segment.
// The record must have a key, and `next_time` is what NextVersionTime gave for it.
void PutVersion(RowBuffer& rows, const Layout& layout, const PackedRecord& record,
                int64_t next_time);

// Shows the key's history rows with times in (after, until], in order, while `visit` returns true.
// `after` must not be before the store's horizon.
void VisitHistory(RowBuffer& rows, const Layout& layout, std::string_view key, int64_t after,
                  int64_t until, const std::function<bool(int64_t, std::string_view)>& visit);

}  // namespace streambed
