#include "support/errors.h"

#include "support/environment.h"

namespace streambed {
namespace {

struct ErrorClass {
  Napi::FunctionReference constructor;
};

Napi::Value SetErrorClass(const Napi::CallbackInfo& info) {
  if (!info[0].IsFunction()) throw Failure("INVALID_ARGUMENT", "The error class must be a class");
  Environment::Get<ErrorClass>(info.Env())->constructor =
      Napi::Persistent(info[0].As<Napi::Function>());
  return info.Env().Undefined();
}

}  // namespace

void ExportErrors(Napi::Env env, Napi::Object exports) {
  exports["setErrorClass"] = Napi::Function::New<GuardedFunction<SetErrorClass>>(env);
}

Napi::Error ToError(Napi::Env env, const std::exception& exception) {
  const auto* failure = dynamic_cast<const Failure*>(&exception);
  const auto code = Napi::String::New(env, failure != nullptr ? failure->code() : "INTERNAL");
  const auto message = Napi::String::New(env, exception.what());
  const auto error_class = Environment::Get<ErrorClass>(env);
  if (!error_class->constructor.IsEmpty()) {
    return {env, error_class->constructor.New({code, message})};
  }
  napi_value error = nullptr;
  napi_create_error(env, code, message, &error);
  return {env, error};
}

}  // namespace streambed
