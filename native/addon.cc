// The module's entry point. Each directory of native/ exports its own classes and functions.
#include <napi.h>

#include "kafka/exports.h"
#include "rocksdb/exports.h"
#include "store/store_binding.h"
#include "support/environment.h"
#include "support/errors.h"
#include "support/keep_loaded.h"

namespace streambed {
namespace {

Napi::Object Initialize(Napi::Env env, Napi::Object exports) {
  KeepAddonLoaded();
  Environment::Install(env);
  ExportErrors(env, exports);

  // Storage.
  ExportRocksDb(env, exports);

  // Task state.
  ExportStore(env, exports);

  // Kafka.
  ExportKafka(env, exports);

  return exports;
}

}  // namespace

NODE_API_MODULE(streambed, Initialize)

}  // namespace streambed
