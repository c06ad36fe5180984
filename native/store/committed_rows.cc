#include "store/committed_rows.h"

namespace streambed {
namespace {

constexpr size_t kRowsPerEviction = 64;
// A write with this many times more records than there are cached rows empties the cache, which is
// cheaper than looking for each of its keys.
constexpr size_t kMostRecordsPerRow = 8;

}  // namespace

const Row* CommittedRows::Find(std::string_view key) {
  if (elsewhere_ && elsewhere_->begun != begun_) {
    begun_ = elsewhere_->begun;
    table_.Clear();
  }
  return table_.Find(key);
}

std::shared_ptr<void> CommittedRows::BeginWrite(const Changelog& changelog) {
  Forget(changelog);
  ++*running_writes_;
  return {nullptr, [running = running_writes_](void* /*unused*/) { --*running; }};
}

void CommittedRows::Forget(const Changelog& changelog) {
  size_t left = table_.size() * kMostRecordsPerRow;
  if (left == 0) return;
  for (const std::string& chunk : changelog.chunks()) {
    for (PackedReader reader(chunk); !reader.done(); left--) {
      if (left == 0) return table_.Clear();
      const NullableBytes key = reader.NextRecord().key;
      if (const Row* row = key ? table_.Find(*key) : nullptr) table_.Remove(*row);
    }
  }
}

bool CommittedRows::Evict() { return table_.Evict(kRowsPerEviction, 0); }

}  // namespace streambed
