// How an admin request that takes (client, timeoutMs, ...) is sent, and its result is read.
#pragma once

#include "kafka/client.h"

namespace streambed::kafka {

// Calls `send(handle, subject..., options, queue)`, the shape of all of librdkafka's requests.
template <typename Send, typename... Subject>
Napi::Value Ask(const Napi::CallbackInfo& info, Client::Parser parser, Send send,
                Subject... subject) {
  const int timeout_ms = ToInt32(info[1], "The timeout");
  Client& client = *Client::From(info[0]);
  const auto request = [&](rd::Queue* queue, void* opaque) {
    const rd::Owned<rd::AdminOptions> options(
        rd::AdminOptions_new(client.handle(), rd::kAnyAdminOperation), rd::AdminOptions_destroy);
    rd::AdminOptions_set_opaque(options.get(), opaque);
    const int code = rd::AdminOptions_set_request_timeout(options.get(), timeout_ms, nullptr, 0);
    if (code == 0) send(client.handle(), subject..., options.get(), queue);
    return code;
  };
  return client.Ask(info.Env(), request, parser);
}

template <typename Item, typename Convert>
Napi::Array FromResult(Napi::Env env, rd::Event* event,
                       rd::Function<const Item**(const rd::Event*, size_t*)> list,
                       Convert convert) {
  size_t count = 0;
  const Item** items = list(event, &count);
  return FromItems(env, items, count, convert);
}

}  // namespace streambed::kafka
