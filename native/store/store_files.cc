#include "store/store_files.h"

#include <rocksdb/write_batch.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "store/backend.h"

namespace streambed {
namespace {

// A read after a range delete sorts all range deletes in the memtable again, so a flush follows
// this many.
constexpr uint32_t kDropsPerFlush = 256;
// Reclaim rewrites at most this many bytes for each byte that it frees.
constexpr uint64_t kMostRewritten = 8;

// The Bloom filter's part of a memtable: about ten bits for each row, if the rows are tiny.
constexpr double kFilterShare = 0.02;
constexpr size_t kMemtablesPerManager = 4;

uint64_t BytesIn(rocksdb::DB& db, const std::string& lower, const std::string& upper) {
  const rocksdb::Range range(lower, upper);
  uint64_t bytes = 0;
  Check(db.GetApproximateSizes(db.DefaultColumnFamily(), &range, 1, &bytes));
  return bytes;
}

}  // namespace

StoreFiles::StoreFiles(std::shared_ptr<DatabaseLease> lease, Options options)
    : lease_(std::move(lease)),
      options_(std::move(options)),
      checkpoint_family_(lease_->Family(options_.checkpoint_family)),
      ingestion_(lease_->db()) {}

void StoreFiles::Write(rocksdb::WriteBatch& batch, const std::string& checkpoint) {
  rocksdb::DB& db = lease_->db();
  const CountedWrite counted(lease_->writes());
  ingestion_.HoldCompaction(false);
  Check(batch.Put(checkpoint_family_, options_.checkpoint_key, checkpoint));
  Check(db.Write(options_.write, &batch));
  if (!batch.HasDeleteRange() || ++drops_ % kDropsPerFlush != 0) return;
  rocksdb::FlushOptions flush;
  flush.wait = false;
  flush.allow_write_stall = true;
  // The next write reports a failure.
  db.Flush(flush, {db.DefaultColumnFamily(), checkpoint_family_}).PermitUncheckedError();
}

void StoreFiles::Load(rocksdb::WriteBatch& batch, const std::string& checkpoint,
                      bool defers_compaction) {
  const CountedWrite counted(lease_->writes());
  const LoneRow row{checkpoint_family_, options_.checkpoint_key, checkpoint};
  if (!ingestion_.Try(batch, row, defers_compaction)) Write(batch, checkpoint);
}

void StoreFiles::FilterMemtables() {
  if (std::exchange(has_memtable_filter_, true)) return;
  rocksdb::DB& db = lease_->db();
  const rocksdb::Options options = db.GetOptions();
  if (options.memtable_prefix_bloom_size_ratio > 0) return;
  const size_t shared = options.write_buffer_manager->buffer_size() / kMemtablesPerManager;
  const double fill =
      std::min(1.0, static_cast<double>(shared) / static_cast<double>(options.write_buffer_size));
  // Not std::to_string, whose decimal point is the locale's.
  const std::string ratio = std::to_string(std::lround(fill * kFilterShare * 1e6)) + "e-6";
  // It fails only in rewriting the OPTIONS file, which must not fail a commit.
  db.SetOptions(
        {{"memtable_whole_key_filtering", "true"}, {"memtable_prefix_bloom_size_ratio", ratio}})
      .PermitUncheckedError();
}

void StoreFiles::Reclaim(const Layout& layout) {
  if (!layout.segmented()) return;
  rocksdb::DB& db = lease_->db();
  std::string scratch;
  const Clock clock = Clock::Decode(NewRocksDbBackend(lease_)->Get(Clock::kKey, scratch));
  std::pair<std::string, std::string> spans[2];
  StartSegment(spans[0].second, clock.first_segment);
  if (layout.index != Layout::Index::kNone) {
    spans[1].first = Layout::kIndexTag;
    StartIndexTime(spans[1].second, layout.StartOf(clock.first_segment));
  }
  uint64_t dropped = 0;
  for (const auto& [lower, upper] : spans) dropped += BytesIn(db, lower, upper);
  if (dropped * kMostRewritten <= BytesIn(db, "", std::string(Clock::kKey))) return;
  for (const auto& span : spans) {
    if (span.second.empty()) continue;
    const rocksdb::Slice lower(span.first);
    const rocksdb::Slice upper(span.second);
    rocksdb::CompactRangeOptions options;
    options.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForceOptimized;
    Check(db.CompactRange(options, &lower, &upper));
  }
}

}  // namespace streambed
