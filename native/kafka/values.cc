#include "kafka/values.h"

#include <cstring>

namespace streambed::kafka {
namespace {

// Negative offsets are librdkafka's names for the two ends of a partition.
int64_t ToOffset(const Napi::Value& value) {
  constexpr double kEarliest = -2;
  const double number = ToNumber(value, "An offset");
  return number >= kEarliest && number < 0 ? static_cast<int64_t>(number)
                                           : static_cast<int64_t>(ToSize(value, "An offset"));
}

}  // namespace

Status Status::Of(int code, const char* reason) {
  if (code == 0) return {};
  return {code, reason != nullptr && *reason != '\0' ? reason : rd::err2str(code)};
}

Status Status::Of(const rd::Error* error) {
  if (error == nullptr) return {};
  Status status = Of(rd::error_code(error), rd::error_string(error));
  status.retriable = rd::error_is_retriable(error) != 0;
  return status;
}

Status Status::Take(rd::Error* error) {
  return Of(rd::Owned<rd::Error>(error, rd::error_destroy).get());
}

Napi::Object Status::ToObject(Napi::Env env) const {
  Napi::Object object = Napi::Object::New(env);
  object["code"] = code;
  object["reason"] = reason;
  object["retriable"] = retriable;
  return object;
}

PartitionList NewPartitionList() {
  return {rd::topic_partition_list_new(0), rd::topic_partition_list_destroy};
}

PartitionList ToPartitionList(const Napi::Value& value) {
  PartitionList list = NewPartitionList();
  for (const Napi::Value& element : ToElements(value, "The partitions")) {
    const Napi::Object given = ToObject(element, "A partition");
    rd::Partition* added =
        rd::topic_partition_list_add(list.get(), ToText(given.Get("topic"), "A topic").c_str(),
                                     ToInt32(given.Get("partition"), "A partition"));
    if (const Napi::Value offset = given.Get("offset"); !offset.IsUndefined()) {
      added->offset = ToOffset(offset);
    }
    if (const Napi::Value metadata = given.Get("metadata"); !metadata.IsUndefined()) {
      const std::string text = ToText(metadata, "An offset's metadata");
      void* copy = rd::mem_malloc(nullptr, text.size() + 1);  // The list frees it.
      added->metadata = static_cast<char*>(std::memcpy(copy, text.c_str(), text.size() + 1));
      added->metadata_size = text.size();
    }
  }
  return list;
}

Napi::Object FromPartition(Napi::Env env, const rd::Partition& partition) {
  Napi::Object object = Status::Of(partition.err).ToObject(env);
  object["topic"] = Napi::String::New(env, partition.topic);
  object["partition"] = partition.partition;
  object["offset"] = static_cast<double>(partition.offset);
  object["metadata"] = partition.metadata == nullptr
                           ? std::string()
                           : std::string(partition.metadata, partition.metadata_size);
  return object;
}

Napi::Array FromPartitionList(Napi::Env env, const rd::PartitionList* list) {
  if (list == nullptr) return Napi::Array::New(env);
  return FromItems(env, list->elems, static_cast<size_t>(list->cnt),
                   [&](const rd::Partition& partition) { return FromPartition(env, partition); });
}

std::vector<Napi::Value> ToElements(const Napi::Value& value, const char* what) {
  if (!value.IsArray()) RefuseArgument(what, "an array");
  const auto array = value.As<Napi::Array>();
  std::vector<Napi::Value> elements;
  for (uint32_t index = 0; index < array.Length(); index++) {
    elements.push_back(array.Get(index));
    if (elements.back().IsUndefined()) RefuseArgument(what, "an array without holes");
  }
  return elements;
}

int32_t ToInt32(const Napi::Value& value, const char* what) {
  const double number = ToNumber(value, what);
  if (!(number >= -1 && number <= INT32_MAX)) RefuseArgument(what, "from -1 to 2147483647");
  return static_cast<int32_t>(number);
}

}  // namespace streambed::kafka
