#include "store/recent_sessions.h"

#include <algorithm>

namespace streambed {
namespace {

constexpr size_t kListsPerEviction = 64;
constexpr size_t kSkipsAfterFailedLoad = 32;

}  // namespace

void RecentSessions::Note(std::string_view key, bool is_put) {
  const std::string_view user_key = key.substr(0, key.size() - kWindowSize);
  const std::string_view window = key.substr(user_key.size());
  Row* row = lists_.Find(user_key);
  list_.clear();
  if (row != nullptr) {
    list_ = row->value().value_or("");
  } else {
    AppendInt64(list_, unlisted_until_);
  }
  if (Int64At(window, 0) <= Int64At(list_, 0)) return;
  size_t at = kInt64Size;
  while (at < list_.size() && list_.compare(at, kWindowSize, window) < 0) at += kWindowSize;
  const bool is_listed = list_.compare(at, kWindowSize, window) == 0;
  if (is_listed == is_put) return;
  is_put ? list_.insert(at, window) : list_.erase(at, kWindowSize);
  if (list_.size() > kInt64Size + kMostBytes) {
    const int64_t time = std::max(Int64At(list_, 0), Int64At(list_, kInt64Size));
    std::string head;
    AppendInt64(head, time);
    list_.replace(0, kInt64Size + kWindowSize, head);
  }
  Save(user_key, row);
}

NullableBytes RecentSessions::Find(std::string_view user_key, int64_t from) {
  const Row* row = lists_.Find(user_key);
  if (row == nullptr) return from > unlisted_until_ ? NullableBytes("") : std::nullopt;
  const std::string_view list = row->value().value_or("");
  return from > Int64At(list, 0) ? NullableBytes(list.substr(kInt64Size)) : std::nullopt;
}

bool RecentSessions::WantsLoad() {
  if (loads_to_skip_ == 0) return true;
  loads_to_skip_--;
  return false;
}

void RecentSessions::Load(std::string_view user_key, int64_t from, std::string_view windows) {
  if (windows.size() > kMostBytes) {
    loads_to_skip_ = kSkipsAfterFailedLoad;
    return;
  }
  list_.clear();
  AppendInt64(list_, from - 1);
  list_.append(windows);
  Save(user_key, lists_.Find(user_key));
}

void RecentSessions::Expire(int64_t horizon) {
  unlisted_until_ = std::max(unlisted_until_, horizon - 1);
  lists_.RemoveIf([horizon](const Row& row) {
    const std::string_view list = row.value().value_or("");
    const size_t last = list.size() > kInt64Size ? list.size() - kWindowSize : 0;
    return std::max(Int64At(list, 0), Int64At(list, last)) < horizon;
  });
}

bool RecentSessions::Evict(int64_t now) {
  unlisted_until_ = std::max(unlisted_until_, now);
  return lists_.Evict(kListsPerEviction, 0);
}

void RecentSessions::Save(std::string_view user_key, Row* row) {
  if (row == nullptr) {
    lists_.Insert(user_key, list_);
  } else {
    lists_.Assign(*row, list_);
  }
}

}  // namespace streambed
