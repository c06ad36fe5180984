// Opening, closing, upkeep, statistics, the memory budget and file locks.
#include "rocksdb/exports.h"

#include <rocksdb/utilities/checkpoint.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "rocksdb/maintenance.h"
#include "rocksdb/settings.h"
#include "rocksdb/view.h"
#include "support/async.h"

namespace streambed {
namespace {

using Info = Napi::CallbackInfo;
using CachePointer = std::shared_ptr<rocksdb::Cache>;

template <typename Number>
Napi::Number ToJs(Napi::Env env, Number number) {
  return Napi::Number::New(env, static_cast<double>(number));
}

std::vector<std::string> ToTexts(const Napi::Value& value, const char* what) {
  if (!value.IsArray()) RefuseArgument(what, "an array");
  const auto array = value.As<Napi::Array>();
  std::vector<std::string> texts;
  for (uint32_t index = 0; index < array.Length(); ++index) {
    texts.push_back(ToText(array.Get(index), what));
  }
  return texts;
}

CachePointer ToOptionalCache(const Napi::Value& value) {
  return value.IsUndefined() ? nullptr : Unbox<CachePointer>(value, "The cache");
}

OpenRequest ToOpenRequest(const Napi::Object& given) {
  OpenRequest request;
  request.directory = ToText(given.Get("directory"), "directory");
  request.option_strings = ToTexts(given.Get("optionStrings"), "optionStrings");
  request.families = ToTexts(given.Get("families"), "families");
  request.read_only = ToBoolean(given.Get("readOnly"), "readOnly");
  request.statistics_level = static_cast<rocksdb::StatsLevel>(
      std::min<size_t>(ToSize(given.Get("statisticsLevel"), "statisticsLevel"), rocksdb::kAll));
  const Napi::Value manager = given.Get("manager");
  if (!manager.IsUndefined()) request.memory = Unbox<MemorySources>(manager, "The manager");
  request.memory.block_cache = ToOptionalCache(given.Get("cache"));
  return request;
}

Napi::Value NewSession(Napi::Env env, const std::shared_ptr<Database>& database, bool attached) {
  const Lease lease(database);
  return Box(env, View{std::make_shared<Session>(Session{database, attached}),
                       lease.Family(rocksdb::kDefaultColumnFamilyName), nullptr});
}

Napi::Value Open(const Info& info) {
  auto open = [request = ToOpenRequest(ToObject(info[0], "The request"))]() -> Completion {
    return [database = Database::Open(request)](Napi::Env env) {
      return NewSession(env, database, false);
    };
  };
  return ToBoolean(info[1], "async") ? RunAsync(info.Env(), open) : open()(info.Env());
}

Napi::Value Share(const Info& info) {
  return ToJs(info.Env(), Access(ToView(info[0])).lease.database()->id());
}

Napi::Value Attach(const Info& info) {
  return NewSession(info.Env(), Database::Find(ToSize(info[0], "The id")), true);
}

Napi::Value TryClose(const Info& info) {
  Session& session = *ToView(info[0]).session;
  if (session.attached) {
    if (session.database) std::exchange(session.database, nullptr)->DropAll(&session);
    return Napi::Boolean::New(info.Env(), true);
  }
  if (!session.database->BeginClose()) return Napi::Boolean::New(info.Env(), false);
  return RunAsync(info.Env(), [database = session.database] {
    Check(database->FinishClose());
    return Completion();
  });
}

Napi::Value FamilyNames(const Info& info) {
  const Access access(ToView(info[0]));
  std::string names;
  for (const rocksdb::ColumnFamilyHandle* family : access.lease.families()) {
    names.append(family->GetName()).push_back('\0');
  }
  return Napi::String::New(info.Env(), names);
}

Napi::Value Family(const Info& info) {
  View view = ToView(info[0]);
  view.family = Access(view).lease.Family(ToText(info[1], "The column family's name"));
  return Box(info.Env(), view);
}

Napi::Value TakeSnapshot(const Info& info) {
  View view = ToView(info[0]);
  const Lease lease(view.session->database);
  view.snapshot = std::make_shared<Resource<rocksdb::ManagedSnapshot>>(
      lease, std::make_shared<rocksdb::ManagedSnapshot>(&lease.db()), view.session.get());
  return Box(info.Env(), view);
}

Napi::Value CloseSnapshot(const Info& info) {
  const View& view = ToView(info[0]);
  if (view.snapshot) view.snapshot->Close();
  return {};
}

// Runs `job`, which takes the Access and returns a status, on the pool.
template <typename Job>
Napi::Value RunJob(Napi::Env env, const Access& access, Job job) {
  return RunAsync(env, [access, job] {
    Check(job(access));
    return Completion();
  });
}

Napi::Value Flush(const Info& info) {
  return RunJob(info.Env(), ToWriteAccess(info[0]),
                [](const Access& access) { return access.lease.Flush(/*wait=*/true); });
}

Napi::Value CompactRange(const Info& info) {
  const std::string lower(ToBytes(info[1], "The lower bound"));
  const std::optional<std::string> upper = ToUpperBound(info[2]);
  return RunJob(info.Env(), ToWriteAccess(info[0]), [lower, upper](const Access& access) {
    if (upper && lower >= *upper) return rocksdb::Status::OK();
    rocksdb::CompactRangeOptions options;
    options.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForceOptimized;
    const rocksdb::Slice begin = lower;
    const rocksdb::Slice end = upper ? *upper : rocksdb::Slice();
    return access.lease.db().CompactRange(options, access.family, lower.empty() ? nullptr : &begin,
                                          upper ? &end : nullptr);
  });
}

Napi::Value Checkpoint(const Info& info) {
  const Access source = ToWriteAccess(info[0]);
  if (source.lease.database()->in_memory()) {
    throw Failure("INVALID_STATE", "A database in memory has no files to checkpoint");
  }
  return RunJob(info.Env(), source, [path = ToText(info[1], "The path")](const Access& access) {
    rocksdb::Checkpoint* created = nullptr;
    Check(rocksdb::Checkpoint::Create(&access.lease.db(), &created));
    return std::unique_ptr<rocksdb::Checkpoint>(created)->CreateCheckpoint(path);
  });
}

// Checks the data blocks through the tables that are open, where VerifyChecksum opens them anew.
rocksdb::Status ScanAll(const Lease& lease) {
  rocksdb::ReadOptions options;
  options.fill_cache = false;
  for (rocksdb::ColumnFamilyHandle* family : lease.families()) {
    const std::unique_ptr<rocksdb::Iterator> iterator(lease.db().NewIterator(options, family));
    for (iterator->SeekToFirst(); iterator->Valid();) iterator->Next();
    if (!iterator->status().ok()) return iterator->status();
  }
  return rocksdb::Status::OK();
}

Napi::Value VerifyChecksums(const Info& info) {
  return RunJob(info.Env(), Access(ToView(info[0])), [](const Access& access) {
    rocksdb::Status status = access.lease.db().VerifyChecksum();
    if (!status.IsPathNotFound()) return status;
    // If another process writes the database, it may have deleted a table that this view holds.
    if (access.lease.database()->read_only()) return ScanAll(access.lease);
    return rocksdb::Status::Corruption(status.ToString());
  });
}

Napi::Value Property(const Info& info) {
  const Access access(ToView(info[0]));
  std::string value;
  if (!access.lease.db().GetProperty(access.family, ToText(info[1], "The property"), &value)) {
    return {};
  }
  return Napi::String::New(info.Env(), value);
}

template <typename NamesMap>
Napi::Array NamesOf(Napi::Env env, const NamesMap& map) {
  auto names = Napi::Array::New(env);
  for (const auto& entry : map) names.Set(names.Length(), entry.second);
  return names;
}

Napi::Value StatisticNames(const Info& info) {
  auto names = Napi::Object::New(info.Env());
  names.Set("tickers", NamesOf(info.Env(), rocksdb::TickersNameMap));
  names.Set("histograms", NamesOf(info.Env(), rocksdb::HistogramsNameMap));
  return names;
}

// Returns plain numbers, since setting hundreds of properties through Node-API is slow.
// lib/rocksdb/statistics.ts has their order.
Napi::Value Statistics(const Info& info) {
  const Access access(ToView(info[0]));
  const rocksdb::Statistics& statistics = access.lease.statistics();
  std::vector<double> numbers{static_cast<double>(access.lease.database()->open_iterators())};
  for (const auto& ticker : rocksdb::TickersNameMap) {
    numbers.push_back(static_cast<double>(statistics.getTickerCount(ticker.first)));
  }
  for (const auto& histogram : rocksdb::HistogramsNameMap) {
    rocksdb::HistogramData data{};
    statistics.histogramData(histogram.first, &data);
    if (data.count == 0) data = {};
    numbers.insert(numbers.end(),
                   {static_cast<double>(data.count), static_cast<double>(data.sum), data.min,
                    data.max, data.median, data.percentile95, data.percentile99});
  }
  auto result = Napi::Float64Array::New(info.Env(), numbers.size());
  std::copy(numbers.begin(), numbers.end(), result.Data());
  return {info.Env(), result};
}

Napi::Value Describe(const Info& info) {
  auto values = Napi::Object::New(info.Env());
  for (const auto& [name, value] : DescribeOptions(ParseOptions(ToTexts(info[0], "The options")))) {
    values.Set(name, value);
  }
  return values;
}

Napi::Value CreateCache(const Info& info) {
  return Box(info.Env(), NewCache(ToSize(info[0], "The capacity"), ToNumber(info[1], "The ratio")));
}

Napi::Value CacheUsage(const Info& info) {
  return ToJs(info.Env(), Unbox<CachePointer>(info[0], "The cache")->GetUsage());
}

Napi::Value Trim(const Info& info) {
  TrimCache(Unbox<CachePointer>(info[0], "The cache"));
  return {};
}

Napi::Value CreateManager(const Info& info) {
  return Box(info.Env(), NewManager(ToSize(info[0], "The size"), ToOptionalCache(info[1])));
}

Napi::Value ManagerUsage(const Info& info) {
  return ToJs(info.Env(), Unbox<MemorySources>(info[0], "The manager").manager->memory_usage());
}

Napi::Value SetDefault(const Info& info) {
  SetDefaultBudget(ToSize(info[0], "The budget"));
  return {};
}

Napi::Value Budget(const Info& info) {
  const BudgetShares shares = CurrentBudget();
  auto result = Napi::Object::New(info.Env());
  result.Set("totalBytes", ToJs(info.Env(), shares.total));
  result.Set("bufferBytes", ToJs(info.Env(), shares.buffers));
  return result;
}

Napi::Value Claim(const Info& info) {
  return Box(info.Env(), ClaimBudget(ToSize(info[0], "The budget")));
}

Napi::Value FlushAll(const Info& /*info*/) {
  FlushEveryDatabase();
  return {};
}

Napi::Value Lock(const Info& info) {
  return Box<Reservation>(info.Env(), std::make_shared<FileLock>(ToText(info[0], "The path")));
}

Napi::Value Release(const Info& info) {
  Unbox<Reservation>(info[0], "The reservation").reset();
  return {};
}

}  // namespace

std::shared_ptr<DatabaseLease> LeaseDatabase(const Napi::Value& handle) {
  return std::make_shared<Lease>(ToView(handle).session->database);
}

void ExportRocksDb(Napi::Env env, Napi::Object exports) {
  const auto rocksdb = Napi::Object::New(env);
  Export<Open>(rocksdb, "open");
  Export<Share>(rocksdb, "share");
  Export<Attach>(rocksdb, "attach");
  Export<TryClose>(rocksdb, "tryClose");
  Export<FamilyNames>(rocksdb, "familyNames");
  Export<Family>(rocksdb, "family");
  Export<TakeSnapshot>(rocksdb, "snapshot");
  Export<CloseSnapshot>(rocksdb, "closeSnapshot");
  Export<Flush>(rocksdb, "flush");
  Export<FlushAll>(rocksdb, "flushAll");
  Export<CompactRange>(rocksdb, "compactRange");
  Export<Checkpoint>(rocksdb, "checkpoint");
  Export<VerifyChecksums>(rocksdb, "verifyChecksums");
  Export<Property>(rocksdb, "property");
  Export<StatisticNames>(rocksdb, "statisticNames");
  Export<Statistics>(rocksdb, "statistics");
  Export<Describe>(rocksdb, "describeOptions");
  Export<CreateCache>(rocksdb, "createCache");
  Export<CacheUsage>(rocksdb, "cacheUsage");
  Export<Trim>(rocksdb, "trimCache");
  Export<CreateManager>(rocksdb, "createManager");
  Export<ManagerUsage>(rocksdb, "managerUsage");
  Export<SetDefault>(rocksdb, "setDefaultBudget");
  Export<Budget>(rocksdb, "budget");
  Export<Claim>(rocksdb, "claimBudget");
  Export<Lock>(rocksdb, "lockFile");
  Export<Release>(rocksdb, "release");
  ExportOperations(rocksdb);
  exports["rocksdb"] = rocksdb;
}

}  // namespace streambed
