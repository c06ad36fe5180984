#include "kafka/mailbox.h"

#include <utility>

#include "support/errors.h"

namespace streambed::kafka {
namespace {

void Deliver(napi_env env, napi_value listener, void* /*context*/, void* data) {
  const std::unique_ptr<Mailbox::Letter> letter(static_cast<Mailbox::Letter*>(data));
  if (env == nullptr) return;
  try {
    Guarded(env, [&] { (*letter)(env, Napi::Function(env, listener)); });
  } catch (const Napi::Error& error) {
    napi_fatal_exception(env, error.Value());
  }
}

}  // namespace

Mailbox::Mailbox(const Napi::Function& listener) {
  const Napi::Env env = listener.Env();
  const auto finalize = [](napi_env /*env*/, void* data, void* /*hint*/) {
    const std::unique_ptr<std::shared_ptr<Channel>> channel(
        static_cast<std::shared_ptr<Channel>*>(data));
    const std::scoped_lock lock((*channel)->mutex);
    (*channel)->function = nullptr;
  };
  const napi_status status = napi_create_threadsafe_function(
      env, listener, nullptr, Napi::String::New(env, "streambed"), 0, 1,
      new std::shared_ptr<Channel>(channel_), finalize, nullptr, Deliver, &channel_->function);
  if (status != napi_ok) throw Napi::Error::New(env);
}

void Mailbox::Post(Letter letter) {
  const std::scoped_lock lock(channel_->mutex);
  if (channel_->function == nullptr) return;
  auto* posted = new Letter(std::move(letter));
  if (napi_call_threadsafe_function(channel_->function, posted, napi_tsfn_nonblocking) != napi_ok) {
    delete posted;
    channel_->function = nullptr;
  }
}

void Mailbox::Close() {
  const std::scoped_lock lock(channel_->mutex);
  if (channel_->function == nullptr) return;
  napi_release_threadsafe_function(std::exchange(channel_->function, nullptr), napi_tsfn_release);
}

}  // namespace streambed::kafka
