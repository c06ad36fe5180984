#pragma once

#include <napi.h>

#include "support/errors.h"

namespace streambed {

// Exports `kafka`, the functions of lib/log/kafka/native.ts.
void ExportKafka(Napi::Env env, Napi::Object exports);

namespace kafka {

template <Napi::Value (*kFunction)(const Napi::CallbackInfo&)>
void Export(Napi::Object target, const char* name) {
  target[name] = Napi::Function::New<GuardedFunction<kFunction>>(target.Env(), name);
}

void ExportAdmin(Napi::Object target);
void ExportTools(Napi::Object target);
void ExportGroup(Napi::Object target);
void ExportSender(Napi::Object target);
void ExportFetcher(Napi::Object target);

}  // namespace kafka
}  // namespace streambed
