#pragma once

#include <napi.h>

#include <functional>
#include <memory>
#include <mutex>

namespace streambed::kafka {

// Carries work from any thread to the JavaScript thread, in order. It keeps the process alive
// until it is closed.
class Mailbox {
 public:
  using Letter = std::function<void(Napi::Env, Napi::Function listener)>;

  explicit Mailbox(const Napi::Function& listener);

  // Does nothing once the mailbox is closed or JavaScript has ended.
  void Post(Letter letter);
  // Letters that were posted before are still delivered.
  void Close();

 private:
  struct Channel {
    std::mutex mutex;
    napi_threadsafe_function function = nullptr;
  };

  std::shared_ptr<Channel> channel_ = std::make_shared<Channel>();
};

}  // namespace streambed::kafka
