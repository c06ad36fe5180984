// Membership, offsets and transactions. Each call makes one attempt, and resolves with a status.
#include <string>
#include <utility>

#include "kafka/client.h"
#include "kafka/exports.h"
#include "kafka/membership.h"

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

Napi::Value Subscribe(const Napi::CallbackInfo& info) {
  Client& consumer = ConsumerFrom(info[0]);
  const PartitionList topics = ToPartitionList(info[1]);
  consumer.WatchGroup();
  return CallForStatus(info.Env(), consumer, [topics](rd::Handle* handle) {
    return Status::Of(rd::subscribe(handle, topics.get()));
  });
}

Napi::Value CheckMembership(const Napi::CallbackInfo& info) {
  const std::string member_id = ToText(info[1], "The member id");
  const int generation = ToInt32(info[2], "The generation");
  return CallForStatus(info.Env(), ConsumerFrom(info[0]), [=](rd::Handle* handle) {
    return Status::Of(Membership(handle).Check(member_id, generation));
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

// librdkafka takes no group metadata for this request, so the check can only come just before it.
Napi::Value CommitOffsets(const Napi::CallbackInfo& info) {
  Client& consumer = ConsumerFrom(info[0]);
  const PartitionList offsets = ToPartitionList(info[1]);
  const std::string member_id = ToText(info[2], "The member id");
  const int generation = ToInt32(info[3], "The generation");
  const auto request = [=, handle = consumer.handle()](rd::Queue* queue, void* opaque) {
    const int code = Membership(handle).Check(member_id, generation);
    return code != 0 ? code : rd::commit_queue(handle, offsets.get(), queue, nullptr, opaque);
  };
  return consumer.AskAside(info.Env(), request, ParseCommit);
}

// For a consumer that has never joined. The coordinator takes its commit only for an empty group.
Napi::Value SetOffsets(const Napi::CallbackInfo& info) {
  Client& consumer = ConsumerFrom(info[0]);
  const PartitionList offsets = ToPartitionList(info[1]);
  const auto request = [=, handle = consumer.handle()](rd::Queue* queue, void* opaque) -> int {
    return rd::commit_queue(handle, offsets.get(), queue, nullptr, opaque);
  };
  return consumer.AskAside(info.Env(), request, ParseCommit);
}

Napi::Value SendOffsets(const Napi::CallbackInfo& info) {
  Client& producer = *Client::From(info[0]);
  const int timeout_ms = ToInt32(info[1], "The timeout");
  const PartitionList offsets = ToPartitionList(info[2]);
  const std::string member_id = ToText(info[4], "The member id");
  const int generation = ToInt32(info[5], "The generation");
  Client& consumer = ConsumerFrom(info[3]);
  return producer.Call(info.Env(),
                       [=, &consumer, use = consumer.Borrow(),
                        gate = consumer.gate()](rd::Handle* handle) mutable -> Completion {
                         const RebalanceGate::Sending sending(*gate);
                         const Membership membership(consumer.handle());
                         use.reset();  // The member can leave while the producer waits.
                         const int code = membership.Check(member_id, generation);
                         const Status status =
                             code != 0
                                 ? Status::Of(code)
                                 : Status::Take(rd::send_offsets_to_transaction(
                                       handle, offsets.get(), membership.metadata(), timeout_ms));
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
  Export<CheckMembership>(target, "checkMembership");
  Export<Committed>(target, "committed");
  Export<CommitOffsets>(target, "commitOffsets");
  Export<SetOffsets>(target, "setOffsets");
  Export<SendOffsets>(target, "sendOffsets");
  Export<BeginTransaction>(target, "beginTransaction");
  Export<TransactionStep<&rd::init_transactions>>(target, "initTransactions");
  Export<TransactionStep<&rd::commit_transaction>>(target, "commitTransaction");
  Export<TransactionStep<&rd::abort_transaction>>(target, "abortTransaction");
}

}  // namespace streambed::kafka
