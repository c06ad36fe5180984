#include "store/store_binding.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "rocksdb/budget.h"
#include "store/buffered_store.h"
#include "support/arguments.h"
#include "support/async.h"
#include "support/environment.h"
#include "support/errors.h"

namespace streambed {
namespace {

ReadMode ToReadMode(const Napi::Value& value) {
  const size_t mode = ToSize(value, "The read mode");
  if (mode > static_cast<size_t>(ReadMode::kForwarded)) RefuseArgument("The read mode", "0 to 3");
  return static_cast<ReadMode>(mode);
}

std::string_view Slice(std::string_view bytes, size_t start, const Napi::Value& length) {
  const size_t size = ToSize(length, "A length");
  if (size > bytes.size() - start) RefuseArgument("A length", "within the buffer");
  return bytes.substr(start, size);
}

// The budget changes as apps come and go. Stores read their share from this cheaper copy.
void FollowBudget() {
  BufferBudget::Instance().limit = static_cast<int64_t>(CurrentBudget().buffers);
}

struct StoreSlot {
  std::unique_ptr<BufferedStore> store;

  [[nodiscard]] BufferedStore& Open() const {
    if (!store) throw Failure("CLOSED", "The store is closed");
    return *store;
  }
};

void PutAll(BufferedStore& store, std::string_view batch) {
  for (PackedReader reader(batch); !reader.done();) store.Put(reader.NextRecord());
}

Napi::Value Get(BufferedStore& store, const Napi::CallbackInfo& info) {
  const WritableBytes buffer = ToWritableBytes(info[0], "The buffer");
  const std::string_view bytes(buffer.data, buffer.size);
  const std::string_view puts = Slice(bytes, 0, info[1]);
  const std::string_view key = Slice(bytes, puts.size(), info[2]);
  PutAll(store, puts);
  PackedRecord record;
  store.layout().Decode(store.Get(key, ToReadMode(info[3])), record);
  if (!record.value) return Napi::Number::New(info.Env(), -1);
  const auto timestamp = static_cast<double>(record.timestamp);
  const size_t size = sizeof(timestamp) + record.value->size();
  if (size <= buffer.size) {
    std::memcpy(buffer.data, &timestamp, sizeof(timestamp));
    std::copy(record.value->begin(), record.value->end(), buffer.data + sizeof(timestamp));
  }
  return Napi::Number::New(info.Env(), static_cast<double>(size));
}

class Store : public Wrapper<Store> {
 public:
  static Napi::Function Define(Napi::Env env) {
    return DefineClass(
        env, "Store",
        {Method<&Store::Put>("put"), Method<&Store::Scan>("scan"),
         Method<&Store::KeepOldValues>("keepOldValues"),
         Method<&Store::KeepForwardedValues>("keepForwardedValues"),
         Method<&Store::TakeChanges>("takeChanges"), Method<&Store::Freeze>("freeze"),
         Method<&Store::FrozenChunk>("frozenChunk"), Method<&Store::Write>("write"),
         Method<&Store::WriteSync>("writeSync"), Method<&Store::Settle>("settle"),
         Method<&Store::Restore>("restore"), Method<&Store::Discard>("discard"),
         Method<&Store::Counters>("counters"), Method<&Store::Close>("close")});
  }

  explicit Store(const Napi::CallbackInfo& info) : Wrapper(info) {
    Guarded(info.Env(), [&] {
      const Napi::Object options = ToObject(info[1], "The options");
      const BufferedStore::Options parsed{
          Layout{ToBoolean(options["timestamped"], "timestamped")},
          ToBoolean(options["caching"], "caching"),
          static_cast<int32_t>(ToSize(options["partition"], "partition"))};
      const std::string family = ToText(options["checkpointFamily"], "checkpointFamily");
      checkpoint_key_ = ToText(options["checkpointKey"], "checkpointKey");
      write_options_.disableWAL = !ToBoolean(options["wal"], "wal");
      write_options_.sync = ToBoolean(options["sync"], "sync");
      std::shared_ptr<DatabaseLease> lease = LeaseDatabase(info[0]);
      FollowBudget();
      checkpoint_family_ = lease->Family(family);
      slot_->store = std::make_unique<BufferedStore>(
          std::move(lease), Environment::Get<StoreNeighbours>(info.Env()), parsed);
      // `get` runs for every record. As a closure it need not unwrap `this`.
      const auto get = [slot = slot_](const Napi::CallbackInfo& call) {
        return Guarded(call.Env(), [&] { return Get(slot->Open(), call); });
      };
      info.This().As<Napi::Object>().Set("get", Napi::Function::New(info.Env(), get));
    });
  }

 private:
  BufferedStore& Open() { return slot_->Open(); }

  Napi::Value Put(const Napi::CallbackInfo& info) {
    PutAll(Open(), Slice(ToBytes(info[0], "The buffer"), 0, info[1]));
    return {};
  }

  Napi::Value Scan(const Napi::CallbackInfo& info) {
    const ScanRequest request{
        ToBytes(info[0], "The lower bound"),
        info[1].IsUndefined() ? NullableBytes() : ToBytes(info[1], "The upper bound"),
        ToBoolean(info[2], "reverse"), ToSize(info[3], "The row limit"), ToReadMode(info[4])};
    return CopyToBuffer(info.Env(), Open().Scan(request));
  }

  Napi::Value KeepForwardedValues(const Napi::CallbackInfo& /*info*/) {
    Open().KeepForwardedValues();
    return Env().Undefined();
  }

  Napi::Value KeepOldValues(const Napi::CallbackInfo& /*info*/) {
    Open().KeepOldValues();
    return {};
  }

  Napi::Value TakeChanges(const Napi::CallbackInfo& info) {
    const size_t max_bytes = ToSize(info[0], "The byte limit");
    const bool every_delete = ToBoolean(info[1], "everyDelete");
    return CopyToBuffer(info.Env(), Open().TakeChanges(max_bytes, every_delete));
  }

  Napi::Value Freeze(const Napi::CallbackInfo& info) {
    Open().Freeze();
    return Napi::Number::New(info.Env(), static_cast<double>(Open().frozen()->chunks().size()));
  }

  Napi::Value FrozenChunk(const Napi::CallbackInfo& info) {
    const auto& chunks = Open().frozen()->chunks();
    const size_t index = ToSize(info[0], "The chunk");
    if (index >= chunks.size()) RefuseArgument("The chunk", "one of the frozen generation");
    return CopyToBuffer(info.Env(), chunks[index]);
  }

  // Owns all that it uses, so the store may close or be collected while it runs.
  std::function<Completion()> Writer(std::shared_ptr<const Changelog> changelog,
                                     const Napi::Value& checkpoint_text) {
    Checkpoint checkpoint{checkpoint_family_, checkpoint_key_,
                          ToText(checkpoint_text, "The checkpoint")};
    return [changelog = std::move(changelog), checkpoint = std::move(checkpoint),
            lease = Open().lease(), layout = Open().layout(), options = write_options_] {
      changelog->Apply(lease->db(), options, layout, checkpoint);
      return Completion();
    };
  }

  Napi::Value Write(const Napi::CallbackInfo& info) {
    return RunAsync(info.Env(), Writer(Open().frozen(), info[0]));
  }

  Napi::Value WriteSync(const Napi::CallbackInfo& info) {
    Writer(Open().frozen(), info[0])();
    return {};
  }

  Napi::Value Settle(const Napi::CallbackInfo& /*info*/) {
    Open().Settle();
    return {};
  }

  Napi::Value Restore(const Napi::CallbackInfo& info) {
    if (!info[0].IsArray()) RefuseArgument("The batches", "an array");
    const auto batches = info[0].As<Napi::Array>();
    auto changelog = std::make_shared<Changelog>();
    for (uint32_t index = 0; index < batches.Length(); index++) {
      changelog->AppendChunk(ToBytes(batches.Get(index), "A batch"));
    }
    return RunAsync(info.Env(), Writer(std::move(changelog), info[1]));
  }

  Napi::Value Discard(const Napi::CallbackInfo& /*info*/) {
    Open().Discard();
    return {};
  }

  Napi::Value Counters(const Napi::CallbackInfo& info) {
    const CacheCounters counters = Open().counters();
    const size_t bytes = Open().cache_bytes();
    Napi::Object result = Napi::Object::New(info.Env());
    result["hits"] = static_cast<double>(counters.hits);
    result["misses"] = static_cast<double>(counters.misses);
    result["bytes"] = static_cast<double>(bytes);
    return result;
  }

  Napi::Value Close(const Napi::CallbackInfo& /*info*/) {
    slot_->store.reset();
    return {};
  }

  std::shared_ptr<StoreSlot> slot_ = std::make_shared<StoreSlot>();
  rocksdb::ColumnFamilyHandle* checkpoint_family_ = nullptr;
  std::string checkpoint_key_;
  rocksdb::WriteOptions write_options_;
};

Napi::Value BuffersNeedCommit(const Napi::CallbackInfo& info) {
  FollowBudget();
  return Napi::Boolean::New(info.Env(), BufferBudget::Instance().NeedsCommit());
}

Napi::Value BufferBytes(const Napi::CallbackInfo& info) {
  return Napi::Number::New(info.Env(), static_cast<double>(BufferBudget::Instance().used));
}

}  // namespace

void ExportStore(Napi::Env env, Napi::Object exports) {
  exports["Store"] = Store::Define(env);
  exports["buffersNeedCommit"] = Napi::Function::New<GuardedFunction<BuffersNeedCommit>>(env);
  exports["bufferBytes"] = Napi::Function::New<GuardedFunction<BufferBytes>>(env);
}

}  // namespace streambed
