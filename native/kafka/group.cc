// Membership, offsets and transactions. Each call makes one attempt, and resolves with a status.
#include <string>
#include <utility>

#include "kafka/client.h"
#include "kafka/exports.h"

namespace streambed::kafka {
namespace {

Client& ConsumerFrom(const Napi::Value& value) {
  Client& client = *Client::From(value);
  if (!client.is_consumer()) RefuseArgument("The client", "a consumer");
  return client;
}

template <typename Body>
Napi::Value CallForStatus(Napi::Env env, Client& client, Body body) {
  return client.Call(env, [body = std::move(body)](rd::Handle* handle) -> Completion {
    return [status = body(handle)](Napi::Env env) { return status.ToObject(env); };
  });
}

// Returns the group metadata that fences a commit, or null unless the consumer is still the member
// `member_id`. Brokers do not fence a commit that names no member and no generation, which is just
// what librdkafka would send after the member has lost its place.
rd::Owned<rd::GroupMetadata> MembershipOf(const Client& consumer, const std::string& member_id) {
  rd::Owned<rd::GroupMetadata> group(rd::consumer_group_metadata(consumer.handle()),
                                     rd::consumer_group_metadata_destroy);
  if (!group) return group;
  const int generation = rd::consumer_group_metadata_generation_id(group.get());
  if (member_id.empty() || member_id != rd::consumer_group_metadata_member_id(group.get()) ||
      generation < 0 || rd::assignment_lost(consumer.handle()) != 0 ||
      consumer.rebalances().IsOvertaken(generation)) {
    group.reset();
  }
  return group;
}

Napi::Value Subscribe(const Napi::CallbackInfo& info) {
  Client& consumer = ConsumerFrom(info[0]);
  const PartitionList topics = ToPartitionList(info[1]);
  return CallForStatus(info.Env(), consumer, [topics](rd::Handle* handle) {
    return Status::Of(rd::subscribe(handle, topics.get()));
  });
}

Napi::Value FinishRebalance(const Napi::CallbackInfo& info) {
  Client& consumer = ConsumerFrom(info[0]);
  return CallForStatus(info.Env(), consumer,
                       [&consumer](rd::Handle* /*handle*/) { return consumer.AnswerRebalance(); });
}

Napi::Value CheckMembership(const Napi::CallbackInfo& info) {
  const std::string member_id = ToText(info[1], "The member id");
  Client& consumer = ConsumerFrom(info[0]);
  return CallForStatus(info.Env(), consumer, [&consumer, member_id](rd::Handle* /*handle*/) {
    return Status::Of(MembershipOf(consumer, member_id) ? 0 : rd::kErrAssignmentLost);
  });
}

Napi::Value Committed(const Napi::CallbackInfo& info) {
  Client& consumer = ConsumerFrom(info[0]);
  const int timeout_ms = ToInt32(info[1], "The timeout");
  const PartitionList offsets = ToPartitionList(info[2]);
  return consumer.Call(info.Env(), [offsets, timeout_ms](rd::Handle* handle) -> Completion {
    const Status status = Status::Of(rd::committed(handle, offsets.get(), timeout_ms));
    return [status, offsets](Napi::Env env) {
      Napi::Object result = status.ToObject(env);
      if (status.code == 0) result["items"] = FromPartitionList(env, offsets.get());
      return result;
    };
  });
}

Napi::Array ParseCommit(Napi::Env env, rd::Event* event) {
  return FromPartitionList(env, rd::event_topic_partition_list(event));
}

Napi::Value CommitOffsets(const Napi::CallbackInfo& info) {
  Client& consumer = ConsumerFrom(info[0]);
  const PartitionList offsets = ToPartitionList(info[1]);
  const auto request = [&](rd::Queue* queue, void* opaque) -> int {
    // Check again, without blocking: the caller's check is stale if JavaScript was busy since.
    if (rd::assignment_lost(consumer.handle()) != 0 || consumer.rebalances().IsOvertaken())
      return rd::kErrAssignmentLost;
    return rd::commit_queue(consumer.handle(), offsets.get(), queue, nullptr, opaque);
  };
  return consumer.Ask(info.Env(), request, ParseCommit);
}

Napi::Value SendOffsets(const Napi::CallbackInfo& info) {
  Client& producer = *Client::From(info[0]);
  const int timeout_ms = ToInt32(info[1], "The timeout");
  const PartitionList offsets = ToPartitionList(info[2]);
  const std::string member_id = ToText(info[4], "The member id");
  Client& consumer = ConsumerFrom(info[3]);
  return producer.Call(
      info.Env(),
      [=, &consumer, use = consumer.Borrow()](rd::Handle* handle) mutable -> Completion {
        const auto group = MembershipOf(consumer, member_id);
        use.reset();  // The member can leave while the producer waits.
        const Status status = group ? Status::Take(rd::send_offsets_to_transaction(
                                          handle, offsets.get(), group.get(), timeout_ms))
                                    : Status::Of(rd::kErrAssignmentLost);
        return [status](Napi::Env env) { return status.ToObject(env); };
      });
}

Napi::Value BeginTransaction(const Napi::CallbackInfo& info) {
  return CallForStatus(info.Env(), *Client::From(info[0]), [](rd::Handle* handle) {
    return Status::Take(rd::begin_transaction(handle));
  });
}

// After a retriable failure, calling the same step again resumes it.
template <rd::Function<rd::Error*(rd::Handle*, int)>* kStep>
Napi::Value TransactionStep(const Napi::CallbackInfo& info) {
  const int timeout_ms = ToInt32(info[1], "The timeout");
  return CallForStatus(info.Env(), *Client::From(info[0]), [timeout_ms](rd::Handle* handle) {
    return Status::Take((*kStep)(handle, timeout_ms));
  });
}

}  // namespace

void ExportGroup(Napi::Object target) {
  Export<Subscribe>(target, "subscribe");
  Export<FinishRebalance>(target, "finishRebalance");
  Export<CheckMembership>(target, "checkMembership");
  Export<Committed>(target, "committed");
  Export<CommitOffsets>(target, "commitOffsets");
  Export<SendOffsets>(target, "sendOffsets");
  Export<BeginTransaction>(target, "beginTransaction");
  Export<TransactionStep<&rd::init_transactions>>(target, "initTransactions");
  Export<TransactionStep<&rd::commit_transaction>>(target, "commitTransaction");
  Export<TransactionStep<&rd::abort_transaction>>(target, "abortTransaction");
}

}  // namespace streambed::kafka
