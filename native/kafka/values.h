// Conversions between JavaScript values and librdkafka's. lib/log/kafka/native.ts has their types.
#pragma once

#include <napi.h>

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "kafka/librdkafka.h"
#include "support/arguments.h"

namespace streambed::kafka {

// The result of a call to librdkafka. Code 0 is success.
struct Status {
  int code = 0;
  std::string reason;
  bool retriable = false;

  // Without a reason, the code's own description serves.
  static Status Of(int code, const char* reason = nullptr);
  static Status Of(const rd::Error* error);
  // Also destroys the error.
  static Status Take(rd::Error* error);

  [[nodiscard]] Napi::Object ToObject(Napi::Env env) const;
};

using PartitionList = std::shared_ptr<rd::PartitionList>;

PartitionList NewPartitionList();
// From objects with `topic` and `partition`, and optionally `offset` and `metadata`.
PartitionList ToPartitionList(const Napi::Value& value);
Napi::Object FromPartition(Napi::Env env, const rd::Partition& partition);
Napi::Array FromPartitionList(Napi::Env env, const rd::PartitionList* list);

std::vector<Napi::Value> ToElements(const Napi::Value& value, const char* what);
int32_t ToInt32(const Napi::Value& value, const char* what);

template <typename Item, typename Convert>
Napi::Array FromItems(Napi::Env env, const Item* items, size_t count, Convert convert) {
  Napi::Array array = Napi::Array::New(env, count);
  for (uint32_t index = 0; index < count; index++) array[index] = convert(items[index]);
  return array;
}

// JavaScript holds a native object as an opaque value, which is checked whenever it comes back.
template <typename T>
class Opaque {
 public:
  static Napi::Value Wrap(Napi::Env env, std::shared_ptr<T> object) {
    const auto external =
        External::New(env, new std::shared_ptr<T>(std::move(object)),
                      [](Napi::Env /*env*/, std::shared_ptr<T>* held) { delete held; });
    const napi_type_tag tag = Tag();
    external.TypeTag(&tag);
    return external;
  }

  static const std::shared_ptr<T>& Unwrap(const Napi::Value& value) {
    const napi_type_tag tag = Tag();
    if (!value.IsExternal() || !value.As<External>().CheckTypeTag(&tag)) {
      RefuseArgument("The handle", "one of this kind that the addon made");
    }
    return *value.As<External>().Data();
  }

 private:
  using External = Napi::External<std::shared_ptr<T>>;

  static napi_type_tag Tag() {
    static char one_per_type = 0;
    return {0x73747265616d6264, reinterpret_cast<uintptr_t>(&one_per_type)};
  }
};

}  // namespace streambed::kafka
