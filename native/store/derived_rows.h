// The rows that follow from a changelog record and from what the store held before it. A task's
// put and the write of a changelog both use these, so they agree.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "store/layout.h"
#include "store/row_buffer.h"

namespace streambed {

// What a put returns, unless a later version exists. They are VersionPut in store-spec.ts.
constexpr int64_t kPutLatest = -1;
constexpr int64_t kPutRejected = -2;

// Call it before the row at `row_key` is set to `stored`. `key` is the changelog's.
void UpdateIndex(RowBuffer& rows, const Layout& layout, std::string_view key,
                 std::string_view row_key, const NullableBytes& stored);

// When the version after this time begins, or kPutLatest if the key has none. `now` is the store's
// time, and no history after `time` may have been dropped.
int64_t NextVersionTime(RowBuffer& rows, const Layout& layout, std::string_view key, int64_t time,
                        int64_t now);

// Every put leaves a history row for its time, which holds the version that the put ended, or
// nothing. So a history row is useless once its time is before the retention, and expires with its
// segment. The record must have a key, and `next_time` is what NextVersionTime gave for it.
void PutVersion(RowBuffer& rows, const Layout& layout, const PackedRecord& record,
                int64_t next_time);

// Shows the key's history rows with times in (after, until], in order, while `visit` returns true.
// `after` must not be before the store's horizon.
void VisitHistory(RowBuffer& rows, const Layout& layout, std::string_view key, int64_t after,
                  int64_t until, const std::function<bool(int64_t, std::string_view)>& visit);

}  // namespace streambed
