// Requests about topics. Each takes (client, timeoutMs, subject) and makes one attempt.
#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "kafka/client.h"
#include "kafka/exports.h"
#include "kafka/request.h"

namespace streambed::kafka {
namespace {

// The subject of a request. Its client is checked first: without one librdkafka is not loaded.
Napi::Value SubjectOf(const Napi::CallbackInfo& info) {
  Client::From(info[0]);
  if (ToElements(info[2], "The subject").empty()) RefuseArgument("The subject", "non-empty");
  return info[2];
}

// librdkafka takes arrays of plain pointers, and copies what they point to.
template <typename T>
struct Pointers {
  std::vector<rd::Owned<T>> owned;
  std::vector<T*> plain;

  void Add(T* item, rd::Function<void(T*)> destroy, const char* problem) {
    if (item == nullptr) throw Failure("INVALID_ARGUMENT", problem);
    plain.push_back(owned.emplace_back(item, destroy).get());
  }
};

Napi::Object TopicItem(Napi::Env env, const char* topic, const Status& status) {
  Napi::Object item = status.ToObject(env);
  item["topic"] = Napi::String::New(env, topic == nullptr ? "" : topic);
  return item;
}

// A partition that is being reassigned lists its old and its new replicas, so the least count wins.
size_t ReplicationFactor(const rd::PartitionInfo** partitions, size_t count) {
  size_t least = 0;
  for (size_t index = 0; index < count; index++) {
    size_t replicas = 0;
    rd::TopicPartitionInfo_replicas(partitions[index], &replicas);
    least = index == 0 ? replicas : std::min(least, replicas);
  }
  return least;
}

Napi::Array ParseTopics(Napi::Env env, rd::Event* event) {
  return FromResult(env, event, rd::DescribeTopics_result_topics, [&](const auto* topic) {
    const Status status = Status::Of(rd::TopicDescription_error(topic));
    Napi::Object item = TopicItem(env, rd::TopicDescription_name(topic), status);
    size_t partitions = 0;
    const rd::PartitionInfo** infos = rd::TopicDescription_partitions(topic, &partitions);
    const char* id = rd::Uuid_base64str(rd::TopicDescription_topic_id(topic));
    item["partitions"] = static_cast<double>(partitions);
    item["replicationFactor"] = static_cast<double>(ReplicationFactor(infos, partitions));
    item["id"] = Napi::String::New(env, id == nullptr ? "" : id);
    return item;
  });
}

Napi::Value DescribeTopics(const Napi::CallbackInfo& info) {
  std::vector<std::string> names;
  for (const Napi::Value& name : ToElements(SubjectOf(info), "The topics")) {
    names.push_back(ToText(name, "A topic"));
  }
  std::vector<const char*> pointers;
  pointers.reserve(names.size());
  for (const std::string& name : names) pointers.push_back(name.c_str());
  const rd::Owned<rd::TopicCollection> topics(
      rd::TopicCollection_of_topic_names(pointers.data(), pointers.size()),
      rd::TopicCollection_destroy);
  return Ask(info, ParseTopics, rd::DescribeTopics, topics.get());
}

Napi::Array ParseConfigs(Napi::Env env, rd::Event* event) {
  return FromResult(env, event, rd::DescribeConfigs_result_resources, [&](const auto* topic) {
    const Status status = Status::Of(rd::ConfigResource_error(topic));
    Napi::Object item = TopicItem(env, rd::ConfigResource_name(topic), status);
    Napi::Object config = Napi::Object::New(env);
    size_t count = 0;
    const rd::ConfigEntry** entries = rd::ConfigResource_configs(topic, &count);
    for (size_t index = 0; index < count; index++) {
      const char* value = rd::ConfigEntry_value(entries[index]);
      if (value != nullptr) config.Set(rd::ConfigEntry_name(entries[index]), value);
    }
    item["config"] = config;
    return item;
  });
}

// A broker is named by its id, and only one can be asked about at a time.
template <int kResourceType>
Napi::Value DescribeConfigs(const Napi::CallbackInfo& info) {
  Pointers<rd::ConfigResource> resources;
  for (const Napi::Value& name : ToElements(SubjectOf(info), "The names")) {
    resources.Add(rd::ConfigResource_new(kResourceType, ToText(name, "A name").c_str()),
                  rd::ConfigResource_destroy, "A topic or broker needs a name");
  }
  return Ask(info, ParseConfigs, rd::DescribeConfigs, resources.plain.data(),
             resources.plain.size());
}

Napi::Array ParseAltered(Napi::Env env, rd::Event* event) {
  const auto list = rd::IncrementalAlterConfigs_result_resources;
  return FromResult(env, event, list, [&](const auto* topic) {
    return TopicItem(
        env, rd::ConfigResource_name(topic),
        Status::Of(rd::ConfigResource_error(topic), rd::ConfigResource_error_string(topic)));
  });
}

// Sets the given settings of each topic, and leaves its others as they are.
Napi::Value AlterConfigs(const Napi::CallbackInfo& info) {
  Pointers<rd::ConfigResource> topics;
  for (const Napi::Value& element : ToElements(SubjectOf(info), "The topics")) {
    const Napi::Object spec = ToObject(element, "A topic");
    rd::ConfigResource* topic = rd::ConfigResource_new(
        rd::kTopicResource, ToText(spec.Get("name"), "A topic's name").c_str());
    topics.Add(topic, rd::ConfigResource_destroy, "A topic needs a name");
    const Napi::Object config = ToObject(spec.Get("config"), "A topic's settings");
    for (const Napi::Value& name : ToElements(config.GetPropertyNames(), "The settings")) {
      const Status status = Status::Take(rd::ConfigResource_add_incremental_config(
          topic, ToText(name, "A setting's name").c_str(), rd::kSetConfig,
          ToText(config.Get(name), "A topic setting").c_str()));
      if (status.code != 0) throw Failure("INVALID_ARGUMENT", status.reason);
    }
  }
  return Ask(info, ParseAltered, rd::IncrementalAlterConfigs, topics.plain.data(),
             topics.plain.size());
}

Napi::Array ParseCreated(Napi::Env env, rd::Event* event) {
  return FromResult(env, event, rd::CreateTopics_result_topics, [&](const auto* topic) {
    return TopicItem(
        env, rd::topic_result_name(topic),
        Status::Of(rd::topic_result_error(topic), rd::topic_result_error_string(topic)));
  });
}

Napi::Value CreateTopics(const Napi::CallbackInfo& info) {
  Pointers<rd::NewTopic> topics;
  for (const Napi::Value& element : ToElements(SubjectOf(info), "The topics")) {
    const Napi::Object spec = ToObject(element, "A topic");
    std::array<char, 256> problem{};
    rd::NewTopic* topic =
        rd::NewTopic_new(ToText(spec.Get("name"), "A topic's name").c_str(),
                         ToInt32(spec.Get("partitions"), "A partition count"),
                         ToInt32(spec.Get("replicationFactor"), "A replication factor"),
                         problem.data(), problem.size());
    topics.Add(topic, rd::NewTopic_destroy, problem.data());
    const Napi::Object config = ToObject(spec.Get("config"), "A topic's settings");
    for (const Napi::Value& name : ToElements(config.GetPropertyNames(), "The settings")) {
      rd::NewTopic_set_config(topic, ToText(name, "A setting's name").c_str(),
                              ToText(config.Get(name), "A topic setting").c_str());
    }
  }
  return Ask(info, ParseCreated, rd::CreateTopics, topics.plain.data(), topics.plain.size());
}

Napi::Array ParseOffsets(Napi::Env env, rd::Event* event) {
  return FromResult(env, event, rd::ListOffsets_result_infos, [&](const auto* found) {
    return FromPartition(env, *rd::ListOffsetsResultInfo_topic_partition(found));
  });
}

// The request's isolation level is read_uncommitted, whatever the client's is.
Napi::Value ListOffsets(const Napi::CallbackInfo& info) {
  return Ask(info, ParseOffsets, rd::ListOffsets, ToPartitionList(SubjectOf(info)).get());
}

Napi::Array ParseDeleted(Napi::Env env, rd::Event* event) {
  return FromPartitionList(env, rd::DeleteRecords_result_offsets(event));
}

Napi::Value DeleteRecords(const Napi::CallbackInfo& info) {
  const PartitionList offsets = ToPartitionList(SubjectOf(info));
  Pointers<rd::Deletion> deletions;
  deletions.Add(rd::DeleteRecords_new(offsets.get()), rd::DeleteRecords_destroy, "Bad offsets");
  return Ask(info, ParseDeleted, rd::DeleteRecords, deletions.plain.data(), deletions.plain.size());
}

}  // namespace

void ExportAdmin(Napi::Object target) {
  Export<DescribeTopics>(target, "describeTopics");
  Export<DescribeConfigs<rd::kTopicResource>>(target, "describeConfigs");
  Export<DescribeConfigs<rd::kBrokerResource>>(target, "describeBrokerConfigs");
  Export<AlterConfigs>(target, "alterConfigs");
  Export<CreateTopics>(target, "createTopics");
  Export<ListOffsets>(target, "listOffsets");
  Export<DeleteRecords>(target, "deleteRecords");
}

}  // namespace streambed::kafka
