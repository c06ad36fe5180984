#pragma once

#include <napi.h>

namespace streambed {

// Exports the Store class and the buffer budget. lib/state/native/addon.ts has their contracts.
void ExportStore(Napi::Env env, Napi::Object exports);

}  // namespace streambed
