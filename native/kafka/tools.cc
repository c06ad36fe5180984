// Requests about a whole cluster, topic or group. Each takes (client, timeoutMs), and most a name.
#include <string>
#include <utility>
#include <vector>

#include "kafka/exports.h"
#include "kafka/request.h"

namespace streambed::kafka {
namespace {

// The client is checked first: without one librdkafka is not loaded.
std::string NameIn(const Napi::CallbackInfo& info) {
  Client::From(info[0]);
  return ToText(info[2], "The name");
}

Napi::Object Named(Napi::Env env, const char* name, const Status& status = {}) {
  Napi::Object item = status.ToObject(env);
  item["name"] = Napi::String::New(env, name == nullptr ? "" : name);
  return item;
}

std::vector<std::string> TopicNames(const rd::Metadata& metadata) {
  std::vector<std::string> names;
  names.reserve(metadata.topic_cnt);
  for (int at = 0; at < metadata.topic_cnt; at++) names.emplace_back(metadata.topics[at].topic);
  return names;
}

// A broker's name in a request about its settings is its id.
std::vector<std::string> BrokerNames(const rd::Metadata& metadata) {
  std::vector<std::string> names;
  names.reserve(metadata.broker_cnt);
  for (int at = 0; at < metadata.broker_cnt; at++) {
    names.push_back(std::to_string(metadata.brokers[at].id));
  }
  return names;
}

// Asks any broker for the metadata of the whole cluster, and answers with the names that it has.
template <std::vector<std::string> (*kNamesIn)(const rd::Metadata&)>
Napi::Value ListFromMetadata(const Napi::CallbackInfo& info) {
  Client& client = *Client::From(info[0]);
  const int timeout_ms = ToInt32(info[1], "The timeout");
  return client.Call(info.Env(), [timeout_ms](rd::Handle* handle) -> Completion {
    const rd::Metadata* metadata = nullptr;
    const Status status = Status::Of(rd::metadata(handle, 1, nullptr, &metadata, timeout_ms));
    std::vector<std::string> names;
    if (status.code == 0) {
      const rd::Owned<const rd::Metadata> owned(metadata, rd::metadata_destroy);
      names = kNamesIn(*owned);
    }
    return [status, names = std::move(names)](Napi::Env env) {
      Napi::Object result = status.ToObject(env);
      result["items"] = FromItems(env, names.data(), names.size(),
                                  [&](const auto& name) { return Named(env, name.c_str()); });
      return result;
    };
  });
}

Napi::Array ParseDeletedTopics(Napi::Env env, rd::Event* event) {
  return FromResult(env, event, rd::DeleteTopics_result_topics, [&](const auto* topic) {
    const char* reason = rd::topic_result_error_string(topic);
    return Status::Of(rd::topic_result_error(topic), reason).ToObject(env);
  });
}

Napi::Value DeleteTopic(const Napi::CallbackInfo& info) {
  const std::string name = NameIn(info);
  const rd::Owned<rd::TopicDeletion> topic(rd::DeleteTopic_new(name.c_str()),
                                           rd::DeleteTopic_destroy);
  rd::TopicDeletion* plain = topic.get();
  return Ask(info, ParseDeletedTopics, rd::DeleteTopics, &plain, size_t{1});
}

// Each broker lists its own groups, so the failure of any makes the list incomplete.
Napi::Array ParseGroups(Napi::Env env, rd::Event* event) {
  const Napi::Array failures =
      FromResult(env, event, rd::ListConsumerGroups_result_errors,
                 [&](const rd::Error* error) { return Status::Of(error).ToObject(env); });
  if (failures.Length() > 0) return failures;
  return FromResult(env, event, rd::ListConsumerGroups_result_valid, [&](const auto* group) {
    return Named(env, rd::ConsumerGroupListing_group_id(group));
  });
}

Napi::Value ListGroups(const Napi::CallbackInfo& info) {
  return Ask(info, ParseGroups, rd::ListConsumerGroups);
}

Napi::Array ParseMembers(Napi::Env env, rd::Event* event) {
  return FromResult(env, event, rd::DescribeConsumerGroups_result_groups, [&](const auto* group) {
    Napi::Object item = Status::Of(rd::ConsumerGroupDescription_error(group)).ToObject(env);
    const size_t members = rd::ConsumerGroupDescription_member_count(group);
    Napi::Array ids = Napi::Array::New(env, members);
    int assigned = 0;
    for (uint32_t index = 0; index < members; index++) {
      const rd::MemberDescription* member = rd::ConsumerGroupDescription_member(group, index);
      const char* id = rd::MemberDescription_consumer_id(member);
      ids[index] = Napi::String::New(env, id == nullptr ? "" : id);
      const rd::PartitionList* partitions =
          rd::MemberAssignment_partitions(rd::MemberDescription_assignment(member));
      if (partitions != nullptr) assigned += partitions->cnt;
    }
    item["memberIds"] = ids;
    item["isStable"] = rd::ConsumerGroupDescription_state(group) == rd::kStableGroup;
    item["assigned"] = assigned;
    return item;
  });
}

Napi::Value DescribeGroup(const Napi::CallbackInfo& info) {
  const std::string name = NameIn(info);
  const char* plain = name.c_str();
  return Ask(info, ParseMembers, rd::DescribeConsumerGroups, &plain, size_t{1});
}

Napi::Object FromGroupResult(Napi::Env env, const rd::GroupResult* group) {
  Napi::Object item = Status::Of(rd::group_result_error(group)).ToObject(env);
  const rd::PartitionList* offsets = rd::group_result_partitions(group);
  item["offsets"] = offsets == nullptr ? Napi::Array::New(env) : FromPartitionList(env, offsets);
  return item;
}

Napi::Array ParseGroupOffsets(Napi::Env env, rd::Event* event) {
  return FromResult(env, event, rd::ListConsumerGroupOffsets_result_groups,
                    [&](const auto* group) { return FromGroupResult(env, group); });
}

Napi::Value GroupOffsets(const Napi::CallbackInfo& info) {
  const std::string name = NameIn(info);
  const rd::Owned<rd::OffsetQuery> query(rd::ListConsumerGroupOffsets_new(name.c_str(), nullptr),
                                         rd::ListConsumerGroupOffsets_destroy);
  rd::OffsetQuery* plain = query.get();
  return Ask(info, ParseGroupOffsets, rd::ListConsumerGroupOffsets, &plain, size_t{1});
}

Napi::Array ParseDeletedGroups(Napi::Env env, rd::Event* event) {
  return FromResult(env, event, rd::DeleteGroups_result_groups,
                    [&](const auto* group) { return FromGroupResult(env, group); });
}

Napi::Value DeleteGroup(const Napi::CallbackInfo& info) {
  const std::string name = NameIn(info);
  const rd::Owned<rd::GroupDeletion> group(rd::DeleteGroup_new(name.c_str()),
                                           rd::DeleteGroup_destroy);
  rd::GroupDeletion* plain = group.get();
  return Ask(info, ParseDeletedGroups, rd::DeleteGroups, &plain, size_t{1});
}

}  // namespace

void ExportTools(Napi::Object target) {
  Export<ListFromMetadata<TopicNames>>(target, "listTopics");
  Export<ListFromMetadata<BrokerNames>>(target, "listBrokers");
  Export<DeleteTopic>(target, "deleteTopic");
  Export<ListGroups>(target, "listGroups");
  Export<DescribeGroup>(target, "describeGroup");
  Export<GroupOffsets>(target, "groupOffsets");
  Export<DeleteGroup>(target, "deleteGroup");
}

}  // namespace streambed::kafka
