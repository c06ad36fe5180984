#include "store/layout.h"

namespace streambed {
namespace {

// With it flipped, negative times sort first.
constexpr uint64_t kSignBit = uint64_t{1} << 63;

[[noreturn]] void FailShortKey() { throw Failure("CORRUPTION", "A key of a store is cut short"); }

// It sizes the key once and then fills it, because a number's bytes are mostly zeros to escape.
void WriteRowKey(std::string& key, int64_t segment, std::string_view user_key,
                 std::string_view suffix) {
  const size_t zeros = std::count(user_key.begin(), user_key.end(), '\0');
  key.resize(Layout::kSegmentPrefixSize + user_key.size() + zeros + 2 + suffix.size());
  char* out = key.data();
  *out++ = Layout::kRowTag;
  const uint64_t big_endian = __builtin_bswap64(static_cast<uint64_t>(segment));
  out = std::copy_n(reinterpret_cast<const char*>(&big_endian), kInt64Size, out);
  if (zeros == 0) {
    out = std::copy(user_key.begin(), user_key.end(), out);
  } else {
    for (const char byte : user_key) {
      *out++ = byte;
      if (byte == 0) *out++ = '\xff';
    }
  }
  std::copy(suffix.begin(), suffix.end(), std::fill_n(out, 2, '\0'));
}

}  // namespace

Clock Clock::Decode(const NullableBytes& stored) {
  if (!stored) return {};
  const size_t expiry_at = stored->size() > 3 * kInt64Size ? 3 * kInt64Size : 0;
  const Clock clock{Int64At(*stored, 0), Int64At(*stored, kInt64Size),
                    Int64At(*stored, 2 * kInt64Size), Int64At(*stored, expiry_at)};
  if (clock.time < -1 || clock.sequence < 0 || clock.sequence > INT32_MAX ||
      clock.first_segment < 0 || clock.expiry_time < -1) {
    throw Failure("CORRUPTION", "A store's clock is out of range");
  }
  return clock;
}

std::string Clock::Encode() const {
  std::string stored;
  for (const int64_t number : {time, sequence, first_segment}) AppendInt64(stored, number);
  if (expiry_time != time) AppendInt64(stored, expiry_time);
  return stored;
}

void StartSegment(std::string& key, uint64_t segment) {
  key.assign(1, Layout::kRowTag);
  AppendInt64(key, segment);
}

void StartKeyInSegment(std::string& key, int64_t segment, std::string_view user_key) {
  WriteRowKey(key, segment, user_key, "");
}

void StartIndexTime(std::string& key, int64_t time) {
  key.assign(1, Layout::kIndexTag);
  AppendInt64(key, static_cast<uint64_t>(time) ^ kSignBit);
}

int64_t TimeOfIndexEntry(std::string_view entry) {
  return static_cast<int64_t>(static_cast<uint64_t>(Int64At(entry, 1)) ^ kSignBit);
}

int64_t Layout::TimeOf(std::string_view key) const {
  if (key.size() < suffix_size()) {
    throw Failure("INVALID_TOPOLOGY",
                  "A changelog has a key that is too short to hold a window, so another kind of "
                  "store wrote it. Give the store a new name");
  }
  return Int64At(key, key.size() - suffix_size());
}

std::string_view Layout::TaggedRowKey(std::string_view key, std::string& scratch) const {
  if (!windowed()) return scratch.assign(1, segmented() ? kIndexTag : kRowTag).append(key);
  const int64_t segment = SegmentOf(TimeOf(key));
  const size_t size = key.size() - suffix_size();
  WriteRowKey(scratch, segment, key.substr(0, size), key.substr(size));
  return scratch;
}

std::string_view Layout::ChangelogKey(std::string_view row_key, std::string& scratch) const {
  if (plain()) return row_key;
  if (row_key.empty()) FailShortKey();
  if (!windowed()) return row_key.substr(1);
  UserKey(row_key, scratch);
  return scratch.append(row_key.substr(row_key.size() - suffix_size()));
}

std::string_view Layout::UserKey(std::string_view row_key, std::string& scratch) const {
  const size_t tail_size = windowed() ? suffix_size() : kInt64Size;
  if (row_key.size() < kSegmentPrefixSize + 2 + tail_size) FailShortKey();
  const size_t suffix = row_key.size() - tail_size;
  const std::string_view escaped =
      row_key.substr(kSegmentPrefixSize, suffix - 2 - kSegmentPrefixSize);
  scratch.assign(escaped);
  size_t size = std::min(escaped.find('\0'), escaped.size());
  for (size_t at = size; at < escaped.size(); at += escaped[at] == 0 ? 2 : 1) {
    scratch[size++] = escaped[at];
  }
  scratch.resize(size);
  return scratch;
}

int64_t Layout::IndexTime(std::string_view key, std::string_view stored) const {
  if (index == Index::kKey) return TimeOf(key);
  if (index == Index::kTimestamp) return Int64At(stored, 0);
  return stored.size() < kInt64Size ? -1 : Int64At(stored, stored.size() - kInt64Size);
}

std::string_view Layout::IndexKey(std::string_view key, int64_t time, std::string& scratch) const {
  if (!windowed()) {
    StartIndexTime(scratch, time);
    return scratch.append(key);
  }
  StartIndexTime(scratch, TimeOf(key));
  const std::string_view user_key = key.substr(0, key.size() - suffix_size());
  const std::string_view rest = key.substr(user_key.size() + kInt64Size);
  return type == Type::kSession ? scratch.append(rest).append(user_key)
                                : scratch.append(user_key).append(rest);
}

std::string_view Layout::KeyOfIndexEntry(std::string_view entry, std::string& scratch) const {
  if (entry.size() < 1 + std::max(suffix_size(), kInt64Size)) FailShortKey();
  const std::string_view after_time = entry.substr(1 + kInt64Size);
  if (!windowed()) return after_time;
  const bool is_session = type == Type::kSession;
  const size_t split = is_session ? kInt64Size : after_time.size() - kSequenceSize;
  const std::string_view head = after_time.substr(0, split);
  const std::string_view tail = after_time.substr(split);
  scratch.assign(is_session ? tail : head);
  AppendInt64(scratch, TimeOfIndexEntry(entry));
  return scratch.append(is_session ? head : tail);
}

}  // namespace streambed
