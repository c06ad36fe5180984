#pragma once

#include <napi.h>

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "kafka/librdkafka.h"
#include "kafka/mailbox.h"
#include "kafka/rebalance_gate.h"
#include "kafka/values.h"
#include "support/async.h"

namespace streambed::kafka {

// Moves a client's records on a thread of its own. It is a Sender or a Fetcher.
class Pump {
 public:
  Pump() = default;
  Pump(const Pump&) = delete;
  Pump& operator=(const Pump&) = delete;
  virtual ~Pump() = default;

  // Returns after Stop, holding nothing of librdkafka's.
  virtual void Run() = 0;
  virtual void Stop() = 0;
  // Called on the client's event thread.
  virtual void OnDelivery(rd::Event* /*report*/) {}
};

// The addon's side of one librdkafka client, which the client package owns. A thread polls its
// events for as long as it is open, whatever JavaScript is doing. Methods are for the JavaScript
// thread unless they say otherwise, and none blocks that thread or libuv's pool.
class Client : public std::enable_shared_from_this<Client> {
 public:
  // Sends a request whose result event will come to `queue` with `opaque`. Returns an error code.
  using Request = std::function<int(rd::Queue* queue, void* opaque)>;
  // Makes the items of a successful result.
  using Parser = Napi::Array (*)(Napi::Env, rd::Event*);

  // Keeps the handle in use, on any thread: closing waits until the last copy is gone.
  using Use = std::shared_ptr<rd::Handle>;

  Client(rd::Handle* handle, const Napi::Function& listener);

  // Throws CLOSED once Close was called.
  static const std::shared_ptr<Client>& From(const Napi::Value& value);

  void Start();
  // Runs the client's only pump.
  void Attach(const std::shared_ptr<Pump>& pump);
  Use Borrow();
  // Sends a request, and resolves with the result's status and items.
  Napi::Promise Ask(Napi::Env env, const Request& request, Parser parser);
  // Like Ask, for a request that blocks before it is sent. It runs on a thread of its own.
  Napi::Promise AskAside(Napi::Env env, Request request, Parser parser);
  // Makes a blocking call on a thread of its own.
  Napi::Promise Call(Napi::Env env, std::function<Completion(rd::Handle*)> call);
  // Leaves the group, if any. Once it resolves, the package can destroy the client without
  // waiting. Requests that are unanswered by then never settle.
  Napi::Promise Close(Napi::Env env);

  // From now on the event thread follows the consumer's place in its group, and tells the listener.
  void WatchGroup();
  // The gate can outlive the client, as a producer's call can.
  [[nodiscard]] const std::shared_ptr<RebalanceGate>& gate() const { return gate_; }
  // For any thread.
  void Post(Mailbox::Letter letter) { mailbox_.Post(std::move(letter)); }

  [[nodiscard]] rd::Handle* handle() const { return handle_; }
  [[nodiscard]] bool is_consumer() const { return is_consumer_; }

 private:
  struct Question {
    Napi::Promise::Deferred answer;
    Parser parser;
  };

  void RequireOpen() const;
  void Serve();
  void ServeOne(int timeout_ms);
  void LeaveGroup();
  void Report(rd::Event* event);
  void AnswerRebalance(int code);
  void OnRebalance(rd::Event* event);
  void NoteMemberId(const std::string& member_id);
  void Answer(Napi::Env env, rd::Event* event);

  rd::Handle* const handle_;
  Mailbox mailbox_;
  rd::Queue* events_;
  const bool is_consumer_;
  std::list<Question> questions_;
  std::atomic<int> unread_reports_{0};
  std::atomic<bool> watches_group_{false};
  const std::shared_ptr<RebalanceGate> gate_ = std::make_shared<RebalanceGate>();
  // Only the event thread uses it. It is the id that the listener was last given, until it is lost.
  std::string member_id_;

  std::mutex mutex_;
  int uses_ = 0;
  bool closing_ = false;
  std::shared_ptr<Pump> pump_;
  Mailbox::Letter on_closed_;
};

}  // namespace streambed::kafka
