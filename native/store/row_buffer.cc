#include "store/row_buffer.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "store/layout.h"

namespace streambed {
namespace {

constexpr size_t kRowsPerEviction = 64;
// The size of a node of the std::set of sorted rows.
constexpr size_t kSortedRowCost = 48;
// How many rows ahead a loop prefetches.
constexpr size_t kRowsAhead = 8;

}  // namespace

RowBuffer::Cursor::Cursor(RowBuffer& buffer, const KeySpan& span)
    : buffer_(buffer), reverse_(span.reverse) {
  if (span.empty()) return;
  const SortedRows& rows = buffer.SortedUnwrittenRows(span.lower);
  first_ = rows.lower_bound(span.lower);
  if (!span.upper) {
    last_ = rows.end();
  } else {
    // Most spans of one key have no unwritten row.
    const bool has_none = first_ == rows.end() || (*first_)->key() >= *span.upper;
    last_ = has_none ? first_ : rows.lower_bound(*span.upper);
  }
  stored_ = buffer.idle_cursor_ ? std::move(buffer.idle_cursor_) : buffer.backend_.NewCursor();
  stored_is_valid_ = stored_->Seek(span);
  Choose();
}

RowBuffer::Cursor::~Cursor() {
  if (stored_) buffer_.idle_cursor_ = std::move(stored_);
}

void RowBuffer::Cursor::Next() {
  if (row_ == nullptr) stored_is_valid_ = stored_->Next();
  Choose();
}

// Takes the next unwritten row if it comes first. It hides a stored one with its key.
void RowBuffer::Cursor::Choose() {
  row_ = nullptr;
  while (first_ != last_) {
    const Row* row = reverse_ ? *std::prev(last_) : *first_;
    int order = -1;
    if (stored_is_valid_) {
      order = reverse_ ? stored_->key().compare(row->key()) : row->key().compare(stored_->key());
    }
    if (order > 0) return;
    if (order == 0) stored_is_valid_ = stored_->Next();
    reverse_ ? --last_ : ++first_;
    buffer_.visits_++;
    if (row->value()) {
      row_ = row;
      return;
    }
  }
}

NullableBytes RowBuffer::ReadBackend(std::string_view key) {
  Recycle(read_scratch_);
  return backend_.Get(key, read_scratch_);
}

NullableBytes RowBuffer::Peek(std::string_view key) {
  const Row* row = table_.Find(key);
  return row != nullptr ? row->value() : ReadBackend(key);
}

void RowBuffer::LoadSome(std::vector<std::string_view>& keys) {
  std::sort(keys.begin(), keys.end());
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  backend_.GetSome(keys, [this](std::string_view key, const NullableBytes& value) {
    table_.Insert(key, value)->unasked = true;
  });
}

size_t RowBuffer::Open(Row& row) {
  if (sorted_rows_ && row.key() >= sorted_from_) {
    // Many stores are keyed by time, and a new row is then the last.
    sorted_rows_->insert(sorted_rows_->end(), &row);
    open_bytes_ += kSortedRowCost;
  }
  row.generation = open_generation_;
  open_rows_.push_back(&row);
  return 0;
}

char* RowBuffer::Extend(Row& row, size_t size) {
  const size_t charged = row.generation == open_generation_ ? row.footprint() : Open(row);
  char* value = table_.Extend(row, size);
  open_bytes_ += row.footprint() - charged;
  return value;
}

std::unique_ptr<RowBuffer::Cursor> RowBuffer::FromFront(const KeySpan& span, GapOf which,
                                                        bool is_first_page) {
  Gaps::Gap* gap = gaps_[which].Reaching(span.lower);
  KeySpan rest = span;
  if (gap != nullptr) rest = gap->upper ? KeySpan{*gap->upper, span.upper} : KeySpan{"", ""};
  auto cursor = std::make_unique<Cursor>(*this, rest);
  if (rest.empty() || (gap == nullptr && !is_first_page)) return cursor;
  if (gap == nullptr) gap = &gaps_[which].Begin(span.lower);
  gap->upper = cursor->valid() ? cursor->key() : span.upper;
  return cursor;
}

void RowBuffer::Freeze() {
  frozen_rows_ = std::exchange(open_rows_, {});
  frozen_has_passing_ = std::exchange(open_has_passing_, false);
  open_generation_++;
  open_bytes_ = 0;
}

void RowBuffer::Settle(const std::function<bool(const Row&)>& is_expired) {
  written_generation_ = open_generation_ - 1;
  sorted_rows_.reset();
  idle_cursor_.reset();
  const std::vector<Row*> written = std::exchange(frozen_rows_, {});
  if (!std::exchange(frozen_has_passing_, false) && !is_expired) return;
  for (size_t index = 0; index < written.size(); index++) {
    if (index + kRowsAhead < written.size()) __builtin_prefetch(written[index + kRowsAhead]);
    const Row& row = *written[index];
    if (row.generation > written_generation_) continue;
    if (row.passing || !row.value() || (is_expired && is_expired(row))) table_.Remove(row);
  }
}

void RowBuffer::Clear() {
  Freeze();
  frozen_has_passing_ = false;
  Settle();
  table_.Clear();
  for (Gaps& gaps : gaps_) gaps = Gaps();
}

size_t RowBuffer::EvictableBytes() const {
  const size_t unwritten = open_rows_.size() + frozen_rows_.size();
  if (table_.size() <= unwritten) return 0;
  return table_.bytes() / table_.size() * (table_.size() - unwritten);
}

void RowBuffer::EvictBefore(std::string_view key) {
  table_.RemoveIf(
      [&](const Row& row) { return row.generation <= written_generation_ && row.key() < key; });
}

bool RowBuffer::Evict() { return table_.Evict(kRowsPerEviction, written_generation_); }

const RowBuffer::SortedRows& RowBuffer::SortedUnwrittenRows(std::string_view lower) {
  if (sorted_rows_ && lower >= sorted_from_) return *sorted_rows_;
  const std::string_view index_start(&Layout::kIndexTag, 1);
  sorted_from_ = lower >= index_start ? index_start : "";
  // Open cursors point into the set, so it is added to and never replaced.
  SortedRows& sorted = sorted_rows_ ? *sorted_rows_ : sorted_rows_.emplace();
  for (const std::vector<Row*>* rows : {&frozen_rows_, &open_rows_}) {
    for (const Row* row : *rows) {
      if (row->key() >= sorted_from_) sorted.insert(sorted.end(), row);
    }
  }
  return sorted;
}

}  // namespace streambed
