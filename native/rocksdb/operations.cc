// Reads and writes: the calls whose speed matters.
#include <rocksdb/write_batch.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "rocksdb/cursor.h"
#include "rocksdb/exports.h"
#include "rocksdb/fields.h"
#include "rocksdb/view.h"
#include "support/async.h"

namespace streambed {
namespace {

using Info = Napi::CallbackInfo;

// Runs `read`, which returns bytes, here or on the pool.
template <typename Read>
Napi::Value ReadBytes(Napi::Env env, bool async, Read read) {
  if (!async) return CopyToBuffer(env, read());
  return RunAsync(env, [read = std::move(read)]() -> Completion {
    return [bytes = read()](Napi::Env later) { return CopyToBuffer(later, bytes); };
  });
}

Napi::Value Get(const Info& info) {
  const Access access(ToView(info[0]));
  const std::string_view key = CheckKey(ToBytes(info[1], "The key"));
  rocksdb::PinnableSlice value;
  const rocksdb::Status status =
      access.lease.db().Get(access.read_options(), access.family, key, &value);
  if (status.IsNotFound()) return {};
  Check(status);
  const WritableBytes slab = ToMemory(info[2], "The target");
  const size_t offset = ToSize(info[3], "The offset");
  if (offset >= slab.size || value.size() > slab.size - offset) {
    return CopyToBuffer(info.Env(), value.ToStringView());
  }
  std::memcpy(slab.data + offset, value.data(), value.size());
  napi_value length = nullptr;
  napi_create_uint32(info.Env(), static_cast<uint32_t>(value.size()), &length);
  return {info.Env(), length};
}

std::string MultiGet(const Access& access, std::string_view packed_keys) {
  std::vector<rocksdb::Slice> keys;
  for (FieldReader reader(packed_keys); !reader.done();)
    keys.emplace_back(CheckKey(reader.Field()));
  std::string fields;
  if (keys.empty()) return fields;
  std::vector<rocksdb::PinnableSlice> values(keys.size());
  std::vector<rocksdb::Status> statuses(keys.size());
  rocksdb::ReadOptions options = access.read_options();
  options.value_size_soft_limit = kMaxBulkBytes;
  access.lease.db().MultiGet(options, access.family, keys.size(), keys.data(), values.data(),
                             statuses.data());
  size_t size = 0;
  for (size_t index = 0; index < keys.size(); ++index) {
    size += sizeof(int32_t) + values[index].size();
    if (statuses[index].IsAborted() || size > kMaxBulkBytes) {
      throw Failure("TOO_LARGE", "The values come to more than 1 GiB. Ask for fewer keys at once");
    }
    if (!statuses[index].IsNotFound()) Check(statuses[index]);
  }
  fields.reserve(size);
  for (size_t index = 0; index < keys.size(); ++index) {
    if (statuses[index].ok()) {
      AppendField(fields, values[index].ToStringView());
    } else {
      AppendLength(fields, -1);
    }
  }
  return fields;
}

Napi::Value GetMany(const Info& info) {
  return ReadBytes(
      info.Env(), ToBoolean(info[2], "async"),
      [access = Access(ToView(info[0])), keys = std::string(ToBytes(info[1], "The keys"))] {
        return MultiGet(access, keys);
      });
}

using CursorHandle = std::unique_ptr<Resource<Cursor>>;

Napi::Value OpenCursor(const Info& info) {
  const View& view = ToView(info[0]);
  const Access access(view);
  Scan scan = {std::string(ToBytes(info[1], "The lower bound")), ToUpperBound(info[2]),
               ToBoolean(info[3], "reverse"), ToSize(info[4], "The limit")};
  const auto cursor =
      std::make_shared<Cursor>(access.lease.db(), access.family, access.read_options(),
                               std::move(scan), access.lease.database()->open_iterators());
  return Box(info.Env(),
             std::make_unique<Resource<Cursor>>(access.lease, cursor, view.session.get()));
}

Napi::Value NextPage(const Info& info) {
  struct Held {
    Lease lease;
    std::shared_ptr<Cursor> cursor;  // Goes before the lease.
  };
  const Resource<Cursor>& resource = *Unbox<CursorHandle>(info[0], "The cursor");
  const Lease lease(resource.database());
  return ReadBytes(
      info.Env(), ToBoolean(info[1], "async"),
      [held = Held{lease, resource.Get(lease, "iterator")}] { return held.cursor->NextPage(); });
}

Napi::Value CloseCursor(const Info& info) {
  Unbox<CursorHandle>(info[0], "The cursor")->Close();
  return {};
}

// As in lib/rocksdb/write-batch.ts.
enum Operation : uint8_t { kPut, kMerge, kDeleteRange, kDelete, kSingleDelete, kSelectFamily };

bool TakesValue(size_t operation) { return operation <= kDeleteRange; }

// Refuses here whatever RocksDB would only notice in the memtable, where it stops all writes.
void AddTo(rocksdb::WriteBatch& batch, const Lease& lease, rocksdb::ColumnFamilyHandle* family,
           size_t operation, std::string_view key, std::string_view value) {
  CheckKey(key);
  CheckSize(value, kMaxValueBytes, "The value");
  const MergeKind merge = lease.database()->merge_kind();
  switch (operation) {
    case kPut:
      return Check(batch.Put(family, key, value));
    case kMerge:
      if (merge == MergeKind::kNone) {
        throw Failure("INVALID_STATE", "Merging needs the option mergeOperator");
      }
      if (merge == MergeKind::kAdd && value.size() != sizeof(uint64_t)) {
        RefuseArgument("An operand of the add operator", "a bigint, or 8 bytes");
      }
      return Check(batch.Merge(family, key, value));
    case kDeleteRange:
      if (key > CheckKey(value)) RefuseArgument("The start of a range", "no greater than its end");
      return Check(batch.DeleteRange(family, key, value));
    case kDelete:
      return Check(batch.Delete(family, key));
    case kSingleDelete:
      return Check(batch.SingleDelete(family, key));
    default:
      throw Failure("CORRUPT_BATCH", "A write batch has an unknown operation");
  }
}

rocksdb::WriteOptions ToWriteOptions(const Napi::Value& value) {
  const size_t durability = ToSize(value, "The durability");
  rocksdb::WriteOptions options;
  options.disableWAL = durability == 0;
  options.sync = durability == 2;
  return options;
}

constexpr size_t kBatchOverheadBytes = 32;

Napi::Value Apply(const Info& info) {
  const Access access = ToWriteAccess(info[0]);
  const size_t operation = ToSize(info[2], "The operation");
  const std::string_view key = ToBytes(info[3], "The key");
  const std::string_view value = TakesValue(operation) ? ToBytes(info[4], "The value") : "";
  rocksdb::WriteBatch batch(std::min(key.size() + value.size(), kMaxValueBytes) +
                            kBatchOverheadBytes);
  AddTo(batch, access.lease, access.family, operation, key, value);
  Check(access.lease.db().Write(ToWriteOptions(info[1]), &batch));
  return {};
}

struct Change {
  rocksdb::ColumnFamilyHandle* family;
  uint8_t operation;
  std::string_view key;
  std::string_view value;
};

void WritePacked(const Access& access, const rocksdb::WriteOptions& options,
                 std::string_view packed) {
  std::vector<Change> changes;
  bool deletes_range = false;
  rocksdb::ColumnFamilyHandle* family = access.family;
  for (FieldReader reader(packed); !reader.done();) {
    const uint8_t operation = reader.Byte();
    const std::string_view key = reader.Field();
    if (operation == kSelectFamily) {
      family = key.empty() ? access.family : access.lease.Family(std::string(key));
    } else {
      changes.push_back({family, operation, key, TakesValue(operation) ? reader.Field() : ""});
      deletes_range |= operation == kDeleteRange;
    }
  }
  // A memtable takes sorted keys faster. The order of different keys matters only to a range
  // delete.
  if (!deletes_range) {
    std::stable_sort(changes.begin(), changes.end(),
                     [](const Change& left, const Change& right) { return left.key < right.key; });
  }
  rocksdb::WriteBatch batch(packed.size() + kBatchOverheadBytes);
  for (const Change& change : changes)
    AddTo(batch, access.lease, change.family, change.operation, change.key, change.value);
  Check(access.lease.db().Write(options, &batch));
}

Napi::Value Write(const Info& info) {
  const Access access = ToWriteAccess(info[0]);
  const rocksdb::WriteOptions options = ToWriteOptions(info[1]);
  const bool async = ToBoolean(info[3], "async");
  const std::string_view packed =
      CheckSize(ToBytes(info[2], "The batch"), kMaxBulkBytes, "The batch");
  if (async) {
    return RunAsync(info.Env(), [access, options, copy = std::string(packed)] {
      WritePacked(access, options, copy);
      return Completion();
    });
  }
  WritePacked(access, options, packed);
  return {};
}

}  // namespace

void ExportOperations(Napi::Object rocksdb) {
  Export<Get>(rocksdb, "get");
  Export<GetMany>(rocksdb, "getMany");
  Export<OpenCursor>(rocksdb, "openCursor");
  Export<NextPage>(rocksdb, "nextPage");
  Export<CloseCursor>(rocksdb, "closeCursor");
  Export<Apply>(rocksdb, "apply");
  Export<Write>(rocksdb, "write");
}

}  // namespace streambed
