// lib/rocksdb/native.ts declares and documents each function.
#pragma once

#include <napi.h>

namespace streambed {

// Exports the object `rocksdb`.
void ExportRocksDb(Napi::Env env, Napi::Object exports);

// Adds reads and writes to that object.
void ExportOperations(Napi::Object rocksdb);

}  // namespace streambed
