// The windows of each key's latest sessions. A record finds the sessions that it merges here, where
// a scan would need a seek, and would step over every session that an earlier merge has deleted.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "store/layout.h"
#include "store/row_table.h"

namespace streambed {

class RecentSessions {
 public:
  // A window is the end and the start of a session, as at the end of its changelog key.
  static constexpr size_t kWindowSize = 2 * kInt64Size;
  // A key's list drops its earliest windows to stay within this size.
  static constexpr size_t kMostBytes = 16 * kWindowSize;

  // The store has no session that ends after `stored_time` yet.
  explicit RecentSessions(int64_t stored_time) : unlisted_until_(stored_time) {}

  // Call it for every put and delete, with the changelog's key.
  void Note(std::string_view key, bool is_put);

  // Windows in their order, among which are all of the key's that end at `from` or later. Null if
  // some may be missing. The bytes are valid until the next call.
  NullableBytes Find(std::string_view user_key, int64_t from);

  // Whether a key that Find does not know is worth a scan. After a scan that found too many
  // windows, the next few are not, so that keys with many sessions seldom pay for one.
  bool WantsLoad();

  // Takes all of the key's windows that end at `from` or later, unless they are too many.
  void Load(std::string_view user_key, int64_t from, std::string_view windows);

  // Frees the lists of the keys whose sessions all end before `horizon`.
  void Expire(int64_t horizon);

  [[nodiscard]] size_t bytes() const { return lists_.bytes(); }
  [[nodiscard]] size_t EvictableBytes() const { return lists_.size() == 0 ? 0 : bytes(); }
  // `now` is the store's time. Returns whether another call is worth making.
  bool Evict(int64_t now);

 private:
  void Save(std::string_view user_key, Row* row);

  // Each value is a big-endian time and windows. No session that ends after that time is missing.
  RowTable lists_;
  // A key without a list has no session that ends after this.
  int64_t unlisted_until_;
  size_t loads_to_skip_ = 0;
  std::string list_;
};

}  // namespace streambed
