// Checked conversions of JavaScript arguments. Each throws INVALID_ARGUMENT, naming `what`.
#pragma once

#include <napi.h>

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

#include "support/failure.h"

namespace streambed {

[[noreturn]] inline void RefuseArgument(const char* what, const char* expected) {
  throw Failure("INVALID_ARGUMENT", std::string(what) + " must be " + expected);
}

// The memory of a Uint8Array. It is valid until JavaScript next runs, which could detach it.
struct WritableBytes {
  char* data;
  size_t size;
};

inline WritableBytes ToWritableBytes(const Napi::Value& value, const char* what) {
  napi_typedarray_type type = napi_int8_array;
  size_t size = 0;
  void* data = nullptr;
  const napi_status status =
      napi_get_typedarray_info(value.Env(), value, &type, &size, &data, nullptr, nullptr);
  if (status != napi_ok || type != napi_uint8_array) RefuseArgument(what, "a Buffer or Uint8Array");
  return {static_cast<char*>(data), size};
}

// The same for an ArrayBuffer, which is cheaper to ask.
inline WritableBytes ToMemory(const Napi::Value& value, const char* what) {
  size_t size = 0;
  void* data = nullptr;
  if (napi_get_arraybuffer_info(value.Env(), value, &data, &size) != napi_ok) {
    RefuseArgument(what, "an ArrayBuffer");
  }
  return {static_cast<char*>(data), size};
}

inline std::string_view ToBytes(const Napi::Value& value, const char* what) {
  const WritableBytes bytes = ToWritableBytes(value, what);
  return bytes.size == 0 ? std::string_view("") : std::string_view(bytes.data, bytes.size);
}

inline double ToNumber(const Napi::Value& value, const char* what) {
  double number = 0;
  if (napi_get_value_double(value.Env(), value, &number) != napi_ok)
    RefuseArgument(what, "a number");
  return number;
}

inline size_t ToSize(const Napi::Value& value, const char* what) {
  constexpr double kMaxSafeInteger = 9007199254740991.0;
  const double number = ToNumber(value, what);
  if (!(number >= 0 && number <= kMaxSafeInteger)) RefuseArgument(what, "a size");
  return static_cast<size_t>(number);
}

inline bool ToBoolean(const Napi::Value& value, const char* what) {
  if (!value.IsBoolean()) RefuseArgument(what, "a boolean");
  return value.As<Napi::Boolean>().Value();
}

inline std::string ToText(const Napi::Value& value, const char* what) {
  if (!value.IsString()) RefuseArgument(what, "a string");
  return value.As<Napi::String>().Utf8Value();
}

inline Napi::Object ToObject(const Napi::Value& value, const char* what) {
  if (!value.IsObject()) RefuseArgument(what, "an object");
  return value.As<Napi::Object>();
}

inline Napi::Value CopyToBuffer(Napi::Env env, std::string_view bytes) {
  return {env, bytes.empty() ? Napi::Buffer<char>::New(env, 0)
                             : Napi::Buffer<char>::Copy(env, bytes.data(), bytes.size())};
}

// Checks the argument of CopyToSpare early, for a call that cannot give its bytes a second time.
inline Napi::Value ToSpare(const Napi::Value& value) {
  if (!value.IsUndefined()) ToMemory(value, "The spare memory");
  return value;
}

// Copies the bytes into `spare`, an optional ArrayBuffer, and returns their length. If they do not
// fit, it returns a new Buffer.
inline Napi::Value CopyToSpare(const Napi::Value& spare, std::string_view bytes) {
  if (spare.IsUndefined()) return CopyToBuffer(spare.Env(), bytes);
  const WritableBytes memory = ToMemory(spare, "The spare memory");
  if (bytes.size() > memory.size) return CopyToBuffer(spare.Env(), bytes);
  std::copy(bytes.begin(), bytes.end(), memory.data);
  return Napi::Number::New(spare.Env(), static_cast<double>(bytes.size()));
}

}  // namespace streambed
