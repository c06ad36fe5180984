#include "kafka/exports.h"

#include <memory>

#include "kafka/client.h"
#include "kafka/plugin.h"

namespace streambed {
namespace kafka {
namespace {

Napi::Value Ticket(const Napi::CallbackInfo& info) {
  return Napi::Number::New(info.Env(), NewTicket());
}

Napi::Value Claim(const Napi::CallbackInfo& info) {
  const auto ticket = static_cast<uint32_t>(ToSize(info[0], "The ticket"));
  if (!info[1].IsFunction()) RefuseArgument("The listener", "a function");
  rd::Handle* handle = ClaimHandle(ticket);
  if (handle == nullptr) RefuseArgument("The ticket", "that of a new Kafka client");
  const auto client = std::make_shared<Client>(handle, info[1].As<Napi::Function>());
  client->Start();
  return Opaque<Client>::Wrap(info.Env(), client);
}

Napi::Value Release(const Napi::CallbackInfo& info) {
  return Client::From(info[0])->Close(info.Env());
}

}  // namespace
}  // namespace kafka

void ExportKafka(Napi::Env env, Napi::Object exports) {
  const Napi::Object target = Napi::Object::New(env);
  kafka::Export<kafka::Ticket>(target, "ticket");
  kafka::Export<kafka::Claim>(target, "claim");
  kafka::Export<kafka::Release>(target, "release");
  kafka::ExportAdmin(target);
  kafka::ExportTools(target);
  kafka::ExportGroup(target);
  kafka::ExportSender(target);
  kafka::ExportFetcher(target);
  exports["kafka"] = target;
}

}  // namespace streambed
