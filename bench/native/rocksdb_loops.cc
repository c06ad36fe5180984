// The rocksdb suite's loops in C++. It speaks as suites/rocksdb/contender.ts does. Arguments: its
// directory, and that of a database of Streambed's, whose options it takes.
#include <rocksdb/cache.h>
#include <rocksdb/convenience.h>
#include <rocksdb/db.h>
#include <rocksdb/table.h>
#include <rocksdb/utilities/options_util.h>
#include <rocksdb/write_buffer_manager.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <memory>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

namespace {

using rocksdb::DB;
using rocksdb::Slice;

// As in suites/rocksdb/workload.ts.
constexpr size_t kKeyBytes = 16;
constexpr size_t kValueBytes = 100;
constexpr size_t kRecordBytes = kKeyBytes + kValueBytes;
constexpr size_t kBatchRecords = 1000;
constexpr size_t kBatchesInFlight = 4;
constexpr size_t kCacheBytes = size_t{307} << 20;

void Check(const rocksdb::Status& status) {
  if (status.ok()) return;
  std::cerr << status.ToString() << '\n';
  std::_Exit(1);
}

uint32_t WordAt(const char* bytes) {
  uint32_t word = 0;
  std::memcpy(&word, bytes, sizeof(word));
  return word;
}

uint32_t Mark(Slice key, Slice value) {
  return WordAt(key.data() + kKeyBytes - 4) * (WordAt(value.data()) + value.size());
}

struct Records {
  const char* bytes;
  size_t count;

  [[nodiscard]] Slice key(size_t index) const { return {bytes + index * kRecordBytes, kKeyBytes}; }
  [[nodiscard]] Slice value(size_t index) const {
    return {bytes + index * kRecordBytes + kKeyBytes, kValueBytes};
  }
};

std::unique_ptr<DB> Open(const std::string& directory, const std::string& model) {
  rocksdb::LRUCacheOptions cache_options;
  cache_options.capacity = kCacheBytes;
  cache_options.num_shard_bits = 3;
  std::shared_ptr<rocksdb::Cache> cache = cache_options.MakeSharedCache();
  rocksdb::DBOptions database;
  std::vector<rocksdb::ColumnFamilyDescriptor> families;
  Check(rocksdb::LoadLatestOptions(rocksdb::ConfigOptions(), model, &database, &families, &cache));
  rocksdb::Options options(database, families.at(0).options);
  options.write_buffer_manager =
      std::make_shared<rocksdb::WriteBufferManager>(kCacheBytes / 2, cache);
  DB* db = nullptr;
  Check(DB::Open(options, directory, &db));
  return std::unique_ptr<DB>(db);
}

// Sums what `work` gives for each batch.
uint32_t InBatches(DB& db, Records records, uint32_t (*work)(DB&, Records)) {
  std::atomic<size_t> next = 0;
  std::atomic<uint32_t> checksum = 0;
  std::vector<std::thread> threads(kBatchesInFlight);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (size_t at = 0; (at = next.fetch_add(kBatchRecords)) < records.count;) {
        checksum += work(db, {records.key(at).data(), std::min(kBatchRecords, records.count - at)});
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  return checksum;
}

template <typename ValueAt>
uint32_t PutMany(DB& db, Records records, ValueAt value_at) {
  thread_local rocksdb::WriteBatch batch;
  batch.Clear();
  for (size_t index = 0; index < records.count; ++index) {
    Check(batch.Put(records.key(index), value_at(index)));
  }
  Check(db.Write(rocksdb::WriteOptions(), &batch));
  return 0;
}

std::vector<rocksdb::PinnableSlice> GetMany(DB& db, Records records) {
  std::vector<Slice> keys(records.count);
  for (size_t index = 0; index < records.count; ++index) keys[index] = records.key(index);
  std::vector<rocksdb::PinnableSlice> values(records.count);
  std::vector<rocksdb::Status> statuses(records.count);
  db.MultiGet(rocksdb::ReadOptions(), db.DefaultColumnFamily(), records.count, keys.data(),
              values.data(), statuses.data());
  for (const rocksdb::Status& status : statuses) Check(status);
  return values;
}

uint32_t BatchWrite(DB& db, Records records) {
  return PutMany(db, records, [&](size_t index) { return records.value(index); });
}

uint32_t MultiGet(DB& db, Records records) {
  const std::vector<rocksdb::PinnableSlice> values = GetMany(db, records);
  uint32_t checksum = 0;
  for (size_t index = 0; index < records.count; ++index) {
    checksum += Mark(records.key(index), values[index]);
  }
  return checksum;
}

uint32_t ReadModifyWrite(DB& db, Records records) {
  const std::vector<rocksdb::PinnableSlice> values = GetMany(db, records);
  std::string value;
  return PutMany(db, records, [&](size_t index) {
    value.assign(values[index].data(), values[index].size());
    const uint32_t word = WordAt(value.data()) + 1;
    std::memcpy(value.data(), &word, sizeof(word));
    return Slice(value);
  });
}

uint32_t Scan(DB& db) {
  const std::unique_ptr<rocksdb::Iterator> iterator(db.NewIterator(rocksdb::ReadOptions()));
  uint32_t checksum = 0;
  for (iterator->SeekToFirst(); iterator->Valid(); iterator->Next()) {
    checksum = checksum * 31 + Mark(iterator->key(), iterator->value());
  }
  Check(iterator->status());
  return checksum;
}

uint32_t Get(DB& db, Records records) {
  const rocksdb::ReadOptions options;
  uint32_t checksum = 0;
  for (size_t index = 0; index < records.count; ++index) {
    rocksdb::PinnableSlice value;
    Check(db.Get(options, db.DefaultColumnFamily(), records.key(index), &value));
    checksum += Mark(records.key(index), value);
  }
  return checksum;
}

uint32_t Put(DB& db, Records records) {
  const rocksdb::WriteOptions options;
  for (size_t index = 0; index < records.count; ++index) {
    Check(db.Put(options, records.key(index), records.value(index)));
  }
  return 0;
}

uint32_t Run(DB& db, const std::string& operation, Records records) {
  if (operation == "batch-write") return InBatches(db, records, BatchWrite);
  if (operation == "multi-get") return InBatches(db, records, MultiGet);
  if (operation == "read-modify-write") return InBatches(db, records, ReadModifyWrite);
  if (operation == "scan") return Scan(db);
  if (operation == "get") return Get(db, records);
  if (operation == "put") return Put(db, records);
  Check(operation == "compact" ? db.CompactRange(rocksdb::CompactRangeOptions(), nullptr, nullptr)
                               : rocksdb::Status::InvalidArgument(operation));
  return 0;
}

std::string ReadFile(const std::string& name) {
  std::string bytes(std::filesystem::file_size(name), '\0');
  std::ifstream(name, std::ios::binary).read(bytes.data(), std::streamsize(bytes.size()));
  return bytes;
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 3) return 1;
  const std::unique_ptr<DB> db = Open(arguments[1], arguments[2]);
  std::string bytes;
  for (std::string line; std::getline(std::cin, line);) {
    std::string operation;
    std::string file;
    char punctuation = 0;
    std::istringstream(line) >> punctuation >> std::quoted(operation) >> punctuation >>
        std::quoted(file);
    uint32_t checksum = 0;
    if (operation == "read") {
      bytes = ReadFile(file);
    } else {
      checksum = Run(*db, operation, {bytes.data(), bytes.size() / kRecordBytes});
    }
    std::cout << static_cast<int32_t>(checksum) << std::endl;
  }
}
