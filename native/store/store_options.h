// Reads NativeStoreOptions (lib/state/native/addon.ts).
#pragma once

#include <napi.h>

#include "store/buffered_store.h"
#include "store/store_files.h"

namespace streambed {

BufferedStore::Options ToStoreOptions(const Napi::Object& options);
StoreFiles::Options ToFileOptions(const Napi::Object& options);

}  // namespace streambed
