// The steps of a BufferedStore's commit: flush the cache, freeze, and then settle or discard.
#include <algorithm>
#include <utility>

#include "store/buffered_store.h"

namespace streambed {
namespace {

// Makes the tombstone of a row with that time which the open generation has deleted.
PackedRecord DeleteAt(int64_t time, const RowBuffer& rows, const Layout& layout,
                      std::string& scratch) {
  for (const Row* row : rows.open_rows()) {
    if (row->value() || row->key().front() != Layout::kRowTag) continue;
    const std::string_view key = layout.ChangelogKey(row->key(), scratch);
    if (layout.TimeOf(key) == time) return {-1, time, -1, -1, key, std::nullopt, {}};
  }
  throw Failure("INVALID_STATE", "A store's time is that of no row that it was given");
}

}  // namespace

std::string BufferedStore::TakeChanges(size_t max_bytes, bool every_delete) {
  const bool had_lost_writes = std::exchange(has_lost_writes_, true);
  std::string page;
  while (!changes_.empty() && (page.empty() || page.size() < max_bytes)) {
    const Change change = changes_.Pop();
    PackedRecord record{change.offset,
                        change.timestamp,
                        options_.partition,
                        change.origin,
                        layout().ChangelogKey(change.row->key(), key_scratch_),
                        std::nullopt,
                        {}};
    layout().Decode(change.row->value(), record);

    NullableBytes old_value;
    if (keeps_old_values_ || !record.value) old_value = ValueBefore(change);
    // As in Java, deleting what the store never held is no change.
    if (!record.value && !old_value && !every_delete) continue;

    Log(record);
    if (change.extras) record.headers = change.extras->headers;
    AppendRecord(page, record);
    if (keeps_old_values_) {
      PackedRecord old_record;
      layout().Decode(old_value, old_record);
      AppendRecord(page, old_record);
    }
  }
  if (changes_.empty()) changes_charge_.Set(0);
  has_lost_writes_ = had_lost_writes;
  return page;
}

void BufferedStore::Freeze() {
  if (has_lost_writes_) {
    throw Failure("INVALID_STATE", "A store cannot commit, because an earlier write to it failed");
  }
  if (!options_.caching) LogLongLists();
  if (frozen_log_ || !changes_.empty()) {
    throw Failure("INVALID_STATE", "A store was frozen before its flush, or during another commit");
  }
  // The store's time has hidden older rows, so a restore must reach it too. If the row that set it
  // was put and deleted within the cache, only a tombstone can bring that time to the changelog.
  if (clock_ && options_.caching && clock_->time > clock_->logged_time) {
    Log(DeleteAt(clock_->time, rows_, layout(), key_scratch_));
  }
  if (clock_) clock_->time = std::max(clock_->time, clock_->logged_time);
  frozen_log_ = std::exchange(open_log_, std::make_shared<Changelog>());
  rows_.Freeze();
  if (recent_) recent_->Freeze();
  generation_charge_.Freeze();
}

const std::shared_ptr<const Changelog>& BufferedStore::frozen() const {
  if (!frozen_log_) throw Failure("INVALID_STATE", "The store has no frozen generation");
  return frozen_log_;
}

void BufferedStore::Settle() {
  frozen_log_.reset();
  generation_charge_.Settle();
  if (!clock_ || !layout().windowed()) return rows_.Settle();
  const int64_t horizon = layout().Horizon(clock_->time);
  uncached_until() = std::max(uncached_until(), horizon - 1);
  // A row's key ends as its changelog key does.
  rows_.Settle([&](const Row& row) { return layout().TimeOf(row.key()) < horizon; });
  if (recent_) recent_->Settle(horizon);
  const int64_t segment = layout().SegmentOf(horizon);
  if (segment <= clock_->first_cached_segment) return;
  clock_->first_cached_segment = segment;
  StartSegment(key_scratch_, segment);
  rows_.EvictBefore(key_scratch_);
  if (sessions_) sessions_->Expire(horizon);
}

void BufferedStore::Discard() {
  frozen_log_.reset();
  open_log_ = std::make_shared<Changelog>();
  changes_.Clear();
  rows_.Clear();
  clock_.reset();
  recent_.reset();
  sessions_.reset();
  uncached_until_.reset();
  has_lost_writes_ = false;
  generation_charge_.Discard();
  changes_charge_.Set(0);
}

}  // namespace streambed
