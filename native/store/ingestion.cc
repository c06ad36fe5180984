#include "store/ingestion.h"

#include <rocksdb/metadata.h>
#include <rocksdb/sst_file_writer.h>

#include <string>
#include <utility>
#include <vector>

#include "rocksdb/lease.h"
#include "support/errors.h"

namespace streambed {
namespace {

// Below this, syncing the files costs more than the memtable would.
constexpr size_t kLeastBytes = size_t{1} << 20;

// A table file for ingestion. RocksDB links it under a name of its own, and this one is deleted.
class TableFile : public rocksdb::WriteBatch::Handler {
 public:
  TableFile(rocksdb::DB& db, rocksdb::ColumnFamilyHandle* family)
      : env_(*db.GetEnv()),
        family_(family),
        path_(db.GetName() + "/incoming-" + std::to_string(family->GetID())),
        writer_(rocksdb::EnvOptions(), OptionsFor(db, family), family, false) {
    // After a crash this name can still be a link to a live table, which opening would truncate.
    if (env_.FileExists(path_).ok()) Check(env_.DeleteFile(path_));
    Check(writer_.Open(path_));
  }
  TableFile(const TableFile&) = delete;
  TableFile& operator=(const TableFile&) = delete;
  ~TableFile() override { env_.DeleteFile(path_).PermitUncheckedError(); }

  rocksdb::Status PutCF(uint32_t /*family*/, const rocksdb::Slice& key,
                        const rocksdb::Slice& value) override {
    return writer_.Put(key, value);
  }

  rocksdb::Status DeleteCF(uint32_t /*family*/, const rocksdb::Slice& key) override {
    return writer_.Delete(key);
  }

  rocksdb::IngestExternalFileArg Finish() {
    Check(writer_.Finish());
    rocksdb::IngestExternalFileArg file;
    file.column_family = family_;
    file.external_files = {path_};
#ifndef _WIN32
    // Windows may keep a deleted link while its table is open, and the next file would overwrite
    // the table through it. So there RocksDB copies the file.
    file.options.move_files = true;
#endif
    return file;
  }

 private:
  // SstFileWriter would compress every file as if it were in the last level.
  static rocksdb::Options OptionsFor(rocksdb::DB& db, rocksdb::ColumnFamilyHandle* family) {
    rocksdb::Options options = db.GetOptions(family);
    options.bottommost_compression = rocksdb::kDisableCompressionOption;
    return options;
  }

  rocksdb::Env& env_;
  rocksdb::ColumnFamilyHandle* family_;
  std::string path_;
  rocksdb::SstFileWriter writer_;
};

// RocksDB slows ordinary writes when compaction falls behind, but never an ingestion. So ingestion
// stops one file short of that trigger, at 19 files in level 0 by default. The ordinary write that
// takes its place resumes compaction, which a restore has paused until then.
bool HasRoom(rocksdb::DB& db) {
  const rocksdb::Options options = db.GetOptions();
  if (options.rate_limiter) return false;
  rocksdb::ColumnFamilyMetaData family;
  db.GetColumnFamilyMetaData(&family);
  const size_t files = family.levels.front().files.size();
  return files + 1 < static_cast<size_t>(options.level0_slowdown_writes_trigger);
}

}  // namespace

bool Ingestion::Try(const rocksdb::WriteBatch& sorted, const LoneRow& row, bool holds_compaction) {
  if (has_failed_ || sorted.GetDataSize() < kLeastBytes || sorted.HasDeleteRange()) return false;
  if (!HasRoom(db_)) return false;
  if (holds_compaction) HoldCompaction(true);
  try {
    TableFile rows(db_, db_.DefaultColumnFamily());
    Check(sorted.Iterate(&rows));
    TableFile lone(db_, row.family);
    Check(lone.PutCF(0, row.key, row.value));
    Check(db_.IngestExternalFiles({rows.Finish(), lone.Finish()}));
  } catch (const Failure&) {
    // Some file systems refuse links. Ordinary writes meet any other cause, and report it.
    has_failed_ = true;
    return false;
  }
  HoldCompaction(holds_compaction);
  return true;
}

void Ingestion::HoldCompaction(bool holds) {
  if (holds == holds_compaction_ || (holds && db_.GetOptions().disable_auto_compactions)) return;
  holds_compaction_ = holds;
  // The option takes effect even if a full disk keeps it from the OPTIONS file.
  db_.SetOptions({{"disable_auto_compactions", holds ? "true" : "false"}}).PermitUncheckedError();
}

}  // namespace streambed
