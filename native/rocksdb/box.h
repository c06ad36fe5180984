// Opaque JavaScript values that own a C++ one until they are collected.
#pragma once

#include <napi.h>

#include <cstdint>
#include <memory>
#include <utility>

#include "support/arguments.h"
#include "support/errors.h"

namespace streambed {

// The tag differs between types, and between two copies of the addon in one process.
template <typename T>
const napi_type_tag* TagOf() {
  static const napi_type_tag tag = {0x73747265616d6264, reinterpret_cast<uintptr_t>(&tag)};
  return &tag;
}

// The live T that this thread unboxed last. It saves checking the tag for every read.
template <typename T>
inline thread_local const void* last_unboxed = nullptr;

template <typename T>
Napi::Value Box(Napi::Env env, T value) {
  auto owned = std::make_unique<T>(std::move(value));
  const auto box = Napi::External<T>::New(env, owned.get(), [](Napi::Env, T* boxed) {
    if (last_unboxed<T> == boxed) last_unboxed<T> = nullptr;
    delete boxed;
  });
  static_cast<void>(owned.release());
  box.TypeTag(TagOf<T>());
  return box;
}

// Throws INVALID_ARGUMENT unless `value` came from Box<T>.
template <typename T>
T& Unbox(const Napi::Value& value, const char* what) {
  void* data = nullptr;
  if (napi_get_value_external(value.Env(), value, &data) != napi_ok || data == nullptr) {
    RefuseArgument(what, "a native handle");
  }
  if (data != last_unboxed<T>) {
    bool tagged = false;
    if (napi_check_object_type_tag(value.Env(), value, TagOf<T>(), &tagged) != napi_ok || !tagged) {
      RefuseArgument(what, "a native handle of that kind");
    }
    last_unboxed<T> = data;
  }
  return *static_cast<T*>(data);
}

template <Napi::Value (*kFunction)(const Napi::CallbackInfo&)>
void Export(Napi::Object exports, const char* name) {
  exports[name] = Napi::Function::New<GuardedFunction<kFunction>>(exports.Env(), name);
}

}  // namespace streambed
