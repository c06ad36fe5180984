#pragma once

#include <napi.h>

#include <exception>

#include "support/failure.h"

namespace streambed {

// Exports setErrorClass(constructor), which the loader calls once with StreambedError.
void ExportErrors(Napi::Env env, Napi::Object exports);

// A Failure keeps its code; any other C++ exception becomes INTERNAL.
Napi::Error ToError(Napi::Env env, const std::exception& exception);

// Runs the body of a function or constructor that JavaScript calls.
template <typename Body>
auto Guarded(Napi::Env env, Body&& body) -> decltype(body()) {
  try {
    return body();
  } catch (const Napi::Error&) {
    throw;
  } catch (const std::exception& exception) {
    throw ToError(env, exception);
  }
}

// A free function for Napi::Function::New.
template <Napi::Value (*kFunction)(const Napi::CallbackInfo&)>
Napi::Value GuardedFunction(const Napi::CallbackInfo& info) {
  return Guarded(info.Env(), [&] { return kFunction(info); });
}

// The base of every exported class: `Method<&T::Get>("get")` defines a guarded method.
template <typename T>
class Wrapper : public Napi::ObjectWrap<T> {
 protected:
  using Napi::ObjectWrap<T>::ObjectWrap;

  template <Napi::Value (T::*kMethod)(const Napi::CallbackInfo&)>
  static Napi::ClassPropertyDescriptor<T> Method(const char* name) {
    return napi_property_descriptor{name,    nullptr, &Call<kMethod>,      nullptr,
                                    nullptr, nullptr, napi_default_method, nullptr};
  }

 private:
  template <Napi::Value (T::*kMethod)(const Napi::CallbackInfo&)>
  static napi_value Call(napi_env env, napi_callback_info raw) {
    return Napi::details::WrapCallback(env, [&]() -> napi_value {
      const Napi::CallbackInfo info(env, raw);
      T* self = T::Unwrap(info.This().As<Napi::Object>());
      return Guarded(env, [&] { return (self->*kMethod)(info); });
    });
  }
};

}  // namespace streambed
