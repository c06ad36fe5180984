// The JavaScript class Store, which checks every argument, and the functions of buffer accounts.
#include "store/store_binding.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "rocksdb/box.h"
#include "rocksdb/budget.h"
#include "store/buffered_store.h"
#include "store/murmur3.h"
#include "store/store_files.h"
#include "store/store_options.h"
#include "store/user_backend.h"
#include "support/arguments.h"
#include "support/async.h"
#include "support/environment.h"
#include "support/errors.h"

namespace streambed {
namespace {

using Info = Napi::CallbackInfo;

// A store that has looked up this many keys in RocksDB gets a Bloom filter for its memtables.
constexpr uint64_t kManyLoads = 50'000;

ReadMode ToMode(const Napi::Value& value) { return ToReadMode(ToSize(value, "The read mode")); }

int64_t ToKeepFrom(const Napi::Value& value) { return ToTime(ToNumber(value, "keepFrom")); }

// The budget changes as apps come and go. Stores read their share from this cheaper copy.
void FollowBudget() {
  BufferBudget::Instance().limit = static_cast<int64_t>(CurrentBudget().buffers);
}

using Account = std::shared_ptr<BufferAccount>;

Account ToAccount(const Napi::Value& value) { return Unbox<Account>(value, "The account"); }

struct StoreSlot {
  std::unique_ptr<BufferedStore> store;
  // Null if the rows are in a byte store of the user's, whose JavaScript runs within our calls.
  std::shared_ptr<StoreFiles> files;
};

// Marks a store as in use for one call, and refuses a closed store or a reentrant call.
class Use {
 public:
  explicit Use(StoreSlot& slot) : slot_(slot) {
    if (!slot.store) throw Failure("CLOSED", "The store is closed");
    if (std::exchange(slot.store->is_in_use, true)) {
      throw Failure("INVALID_STATE", "A byte store cannot use the store that it backs");
    }
  }
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use() { slot_.store->is_in_use = false; }

  BufferedStore* operator->() const { return slot_.store.get(); }

  // Takes (buffer, putsLength, restLength): applies the puts, and returns the bytes after them.
  std::string_view PutAndTake(const Info& info) {
    out_ = ToWritableBytes(info[0], "The buffer");
    const size_t puts = ToSize(info[1], "A length");
    const size_t rest = ToSize(info[2], "A length");
    if (puts + rest > out_.size) RefuseArgument("A length", "within the buffer");
    const std::string_view bytes = Steady({out_.size == 0 ? "" : out_.data, puts + rest});
    if (puts > 0) slot_.store->Put(bytes.substr(0, puts));
    return bytes.substr(puts);
  }

  // The buffer that PutAndTake was given.
  WritableBytes Out(const Info& info) const {
    return slot_.files ? out_ : ToWritableBytes(info[0], "The buffer");
  }

  // Copies the bytes if there is a user's backend, whose JavaScript could detach their buffer.
  std::string_view Steady(std::string_view bytes) {
    return slot_.files ? bytes : std::string_view(copy_ = bytes);
  }

 private:
  StoreSlot& slot_;
  WritableBytes out_{};
  std::string copy_;
};

Napi::Value Put(StoreSlot& slot, const Info& info) {
  Use store(slot);
  const std::string_view bytes = ToBytes(info[0], "The buffer");
  const size_t size = ToSize(info[1], "A length");
  if (size > bytes.size()) RefuseArgument("A length", "within the buffer");
  const int64_t result = store->Put(store.Steady(bytes.substr(0, size)));
  return Napi::Number::New(info.Env(), static_cast<double>(result));
}

Napi::Value Get(StoreSlot& slot, const Info& info) {
  Use store(slot);
  const std::string_view key = store.PutAndTake(info);
  PackedRecord record;
  store->layout().Decode(store->Get(key, ToMode(info[3])), record);
  if (!record.value) return Napi::Number::New(info.Env(), -1);
  const auto timestamp = static_cast<double>(record.timestamp);
  const size_t size = sizeof(timestamp) + record.value->size();
  if (const WritableBytes out = store.Out(info); size <= out.size) {
    std::memcpy(out.data, &timestamp, sizeof(timestamp));
    std::copy(record.value->begin(), record.value->end(), out.data + sizeof(timestamp));
  }
  return Napi::Number::New(info.Env(), static_cast<double>(size));
}

Napi::Value ReadAhead(StoreSlot& slot, const Info& info) {
  Use store(slot);
  const std::string_view bytes = ToBytes(info[0], "The batch");
  const size_t start = ToSize(info[1], "The start");
  if (start > bytes.size()) RefuseArgument("The start", "within the batch");
  return Napi::Number::New(info.Env(), static_cast<double>(store->ReadAhead(bytes.substr(start))));
}

Napi::Value SelectPage(StoreSlot& slot, const Info& info) {
  Use store(slot);
  const std::string_view page = store->Select(Selection::Parse(store.PutAndTake(info)));
  if (page.empty()) return Napi::Number::New(info.Env(), 0);
  const WritableBytes out = ToWritableBytes(info[3], "The page");
  if (page.size() > out.size) return CopyToBuffer(info.Env(), page);
  std::copy(page.begin(), page.end(), out.data);
  return Napi::Number::New(info.Env(), static_cast<double>(page.size()));
}

std::shared_ptr<const Changelog> ToChangelog(const Napi::Value& value) {
  if (!value.IsArray()) RefuseArgument("The batches", "an array");
  const auto batches = value.As<Napi::Array>();
  auto changelog = std::make_shared<Changelog>();
  for (uint32_t index = 0; index < batches.Length(); index++) {
    changelog->AppendChunk(ToBytes(batches.Get(index), "A batch"));
  }
  return changelog;
}

class Store : public Wrapper<Store> {
 public:
  static Napi::Function Define(Napi::Env env) {
    return DefineClass(
        env, "Store",
        {Method<&Store::StoreTime>("storeTime"), Method<&Store::KeepOldValues>("keepOldValues"),
         Method<&Store::KeepForwardedValues>("keepForwardedValues"),
         Method<&Store::TakeChanges>("takeChanges"), Method<&Store::Freeze>("freeze"),
         Method<&Store::FrozenChunk>("frozenChunk"), Method<&Store::Write>("write"),
         Method<&Store::WriteSync>("writeSync"), Method<&Store::ChangesFor>("changesFor"),
         Method<&Store::Settle>("settle"), Method<&Store::Reclaim>("reclaim"),
         Method<&Store::Discard>("discard"), Method<&Store::Counters>("counters"),
         Method<&Store::DroppedBefore>("droppedBefore"), Method<&Store::ExpiryTime>("expiryTime"),
         Method<&Store::RowsAhead>("rowsAhead"), Method<&Store::LoggedBytes>("loggedBytes"),
         Method<&Store::Close>("close")});
  }

  explicit Store(const Info& info) : Wrapper(info) {
    Guarded(info.Env(), [&] {
      const Napi::Object options = ToObject(info[1], "The options");
      BufferedStore::Options parsed = ToStoreOptions(options);
      const Napi::Value handle = options["account"];
      Account account = handle.IsUndefined() ? nullptr : ToAccount(handle);
      std::shared_ptr<const Backend> backend;
      if (const Napi::Value reads = options["reads"]; !reads.IsUndefined()) {
        backend = NewUserBackend(ToObject(reads, "reads"));
        if (const Napi::Value id = options["cachedDatabaseId"]; !id.IsUndefined()) {
          parsed.writes_elsewhere = WriteCountsOf(ToSize(id, "cachedDatabaseId"));
        }
      } else {
        StoreFiles::Options file_options = ToFileOptions(options);
        const std::shared_ptr<DatabaseLease> lease = LeaseDatabase(info[0]);
        slot_->files = std::make_shared<StoreFiles>(lease, std::move(file_options));
        backend = NewRocksDbBackend(lease);
        parsed.sees_writes = true;
      }
      FollowBudget();
      slot_->store = std::make_unique<BufferedStore>(std::move(backend),
                                                     Environment::Get<StoreNeighbours>(info.Env()),
                                                     std::move(account), std::move(parsed));
      AddClosure<Put>(info, "put");
      AddClosure<Get>(info, "get");
      AddClosure<ReadAhead>(info, "readAhead");
      AddClosure<SelectPage>(info, "select");
    });
  }

 private:
  // The methods that run for every record are closures, which need not unwrap `this`.
  template <Napi::Value (*kFunction)(StoreSlot&, const Info&)>
  void AddClosure(const Info& info, const char* name) {
    const auto closure = [slot = slot_](const Info& call) {
      return Guarded(call.Env(), [&] { return kFunction(*slot, call); });
    };
    info.This().As<Napi::Object>().Set(name, Napi::Function::New(info.Env(), closure));
  }

  Use Open() { return Use(*slot_); }

  std::shared_ptr<StoreFiles> Files() {
    if (!slot_->files) throw Failure("INVALID_STATE", "The store has no files");
    return slot_->files;
  }

  Napi::Value StoreTime(const Info& info) {
    return Napi::Number::New(info.Env(), static_cast<double>(Open()->Time(ToMode(info[0]))));
  }

  Napi::Value DroppedBefore(const Info& info) {
    return Napi::Number::New(info.Env(), static_cast<double>(Open()->DroppedBefore()));
  }

  Napi::Value ExpiryTime(const Info& info) {
    return Napi::Number::New(info.Env(), static_cast<double>(Open()->ExpiryTime()));
  }

  Napi::Value LoggedBytes(const Info& info) {
    return Napi::Number::New(info.Env(), static_cast<double>(Open()->LoggedBytes()));
  }

  Napi::Value RowsAhead(const Info& info) {
    const int64_t time = ToTime(ToNumber(info[0], "The time"));
    const std::string after(ToBytes(info[1], "The position"));
    return CopyToBuffer(info.Env(), Open()->RowsAhead(time, after));
  }

  Napi::Value KeepForwardedValues(const Info& /*info*/) {
    Open()->KeepForwardedValues();
    return {};
  }

  Napi::Value KeepOldValues(const Info& /*info*/) {
    Open()->KeepOldValues();
    return {};
  }

  Napi::Value TakeChanges(const Info& info) {
    const size_t max_bytes = ToSize(info[0], "The byte limit");
    const bool every_delete = ToBoolean(info[1], "everyDelete");
    const Napi::Value spare = ToSpare(info[2]);
    return CopyToSpare(spare, Open()->TakeChanges(max_bytes, every_delete));
  }

  Napi::Value Freeze(const Info& info) {
    const Use store = Open();
    store->Freeze();
    return Napi::Number::New(info.Env(), static_cast<double>(store->frozen()->chunks().size()));
  }

  Napi::Value FrozenChunk(const Info& info) {
    const Use store = Open();
    const auto& chunks = store->frozen()->chunks();
    const size_t index = ToSize(info[0], "The chunk");
    if (index >= chunks.size()) RefuseArgument("The chunk", "one of the frozen generation");
    return CopyToSpare(info[1], chunks[index]);
  }

  // Takes (batches, keepFrom, checkpoint, defersCompaction). It owns all that it uses, so the store
  // may close or be collected while it runs.
  std::function<Completion()> Writer(const Info& info) {
    const Use store = Open();
    const bool is_commit = info[0].IsUndefined();
    const auto changelog = is_commit ? store->frozen() : ToChangelog(info[0]);
    return [files = Files(), is_commit, reads_much = store->counters().loads > kManyLoads,
            changelog, running = store->BeginWrite(*changelog), keep_from = ToKeepFrom(info[1]),
            checkpoint = ToText(info[2], "The checkpoint"),
            defers = !info[3].IsUndefined() && ToBoolean(info[3], "defersCompaction"),
            backend = store->backend(), layout = store->layout()] {
      if (reads_much) files->FilterMemtables();
      rocksdb::WriteBatch batch(changelog->bytes());
      changelog->AddTo(batch, *backend, layout, keep_from);
      is_commit ? files->Write(batch, checkpoint) : files->Load(batch, checkpoint, defers);
      return Completion();
    };
  }

  Napi::Value Write(const Info& info) { return RunAsync(info.Env(), Writer(info)); }

  Napi::Value WriteSync(const Info& info) {
    Writer(info)();
    return {};
  }

  Napi::Value ChangesFor(const Info& info) {
    const Use store = Open();
    const auto changelog = info[0].IsUndefined() ? store->frozen() : ToChangelog(info[0]);
    rocksdb::WriteBatch batch;
    changelog->AddTo(batch, *store->backend(), store->layout(), ToKeepFrom(info[1]));
    return CopyToBuffer(info.Env(), PackChanges(batch));
  }

  Napi::Value Settle(const Info& /*info*/) {
    Open()->Settle();
    return {};
  }

  Napi::Value Reclaim(const Info& info) {
    const Use store = Open();
    store->ReleaseCursor();
    return RunAsync(info.Env(), [files = Files(), layout = store->layout()] {
      files->Reclaim(layout);
      return Completion();
    });
  }

  Napi::Value Discard(const Info& /*info*/) {
    Open()->Discard();
    return {};
  }

  Napi::Value Counters(const Info& info) {
    const CacheCounters counters = Open()->counters();
    const size_t bytes = Open()->cache_bytes();
    Napi::Object result = Napi::Object::New(info.Env());
    result["hits"] = static_cast<double>(counters.hits);
    result["misses"] = static_cast<double>(counters.misses);
    result["visits"] = static_cast<double>(Open()->visits());
    result["bytes"] = static_cast<double>(bytes);
    return result;
  }

  Napi::Value Close(const Info& /*info*/) {
    if (!slot_->store) return {};
    Open()->ReleaseCursor();
    slot_->store.reset();
    slot_->files.reset();
    return {};
  }

  std::shared_ptr<StoreSlot> slot_ = std::make_shared<StoreSlot>();
};

Napi::Value NewBufferAccount(const Info& info) {
  return Box(info.Env(), std::make_shared<BufferAccount>());
}

Napi::Value BuffersNeedCommit(const Info& info) {
  FollowBudget();
  return Napi::Boolean::New(info.Env(), ToAccount(info[0])->NeedsCommit());
}

Napi::Value ShareCacheRoom(const Info& info) {
  Environment::Get<StoreNeighbours>(info.Env())->ShareRoom();
  return info.Env().Undefined();
}

Napi::Value ChargeDecoded(const Info& info) {
  FollowBudget();
  return Napi::Boolean::New(info.Env(),
                            ToAccount(info[0])->ChargeDecoded(ToSize(info[1], "The bytes")));
}

Napi::Value BufferBytes(const Info& info) {
  return Napi::Number::New(info.Env(), static_cast<double>(BufferBudget::Instance().used));
}

Napi::Value OpenBytes(const Info& info) {
  return Napi::Number::New(info.Env(), static_cast<double>(ToAccount(info[0])->open_bytes()));
}

Napi::Value NoteFlush(const Info& info) {
  ToAccount(info[0])->NoteFlush(static_cast<double>(ToSize(info[1], "openBytesBefore")));
  return {};
}

Napi::Value HashValue(const Info& info) {
  const std::string_view bytes = ToBytes(info[0], "The buffer");
  const size_t size = ToSize(info[1], "A length");
  if (size > bytes.size()) RefuseArgument("A length", "within the buffer");
  const std::array<uint64_t, 2> hash = Murmur3(bytes.substr(0, size));
  const WritableBytes out = ToMemory(info[2], "The result");
  if (out.size != sizeof(hash)) RefuseArgument("The result", "16 bytes long");
  std::memcpy(out.data, hash.data(), sizeof(hash));
  return {};
}

}  // namespace

void ExportStore(Napi::Env env, Napi::Object exports) {
  exports["Store"] = Store::Define(env);
  Export<HashValue>(exports, "murmur3");
  Export<BufferBytes>(exports, "bufferBytes");
  Export<NewBufferAccount>(exports, "newBufferAccount");
  Export<BuffersNeedCommit>(exports, "buffersNeedCommit");
  Export<ShareCacheRoom>(exports, "shareCacheRoom");
  Export<ChargeDecoded>(exports, "chargeDecoded");
  Export<OpenBytes>(exports, "openBytes");
  Export<NoteFlush>(exports, "noteFlush");
}

}  // namespace streambed
