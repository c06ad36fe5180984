#include "kafka/client.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <thread>
#include <utility>

#include "kafka/membership.h"
#include "support/errors.h"

namespace streambed::kafka {
namespace {

constexpr int kIdlePollMs = 500;
// librdkafka has no event for a member id that it drops during a rebalance, so the id is polled.
// That also wakes its main thread, which otherwise sends a heartbeat only every 500 ms at best.
constexpr std::chrono::duration<int, std::milli> kMemberPoll{50};
constexpr std::chrono::duration<int, std::milli> kClosingPoll{10};
// While JavaScript is busy, log lines and non-fatal errors beyond this many are dropped.
constexpr int kMaxUnreadReports = 1000;

}  // namespace

Client::Client(rd::Handle* handle, const Napi::Function& listener)
    : handle_(handle),
      mailbox_(listener),
      events_(rd::queue_get_consumer(handle)),
      is_consumer_(events_ != nullptr) {
  if (!is_consumer_) events_ = rd::queue_get_main(handle);
  rd::set_log_queue(handle, nullptr);
}

const std::shared_ptr<Client>& Client::From(const Napi::Value& value) {
  const std::shared_ptr<Client>& client = Opaque<Client>::Unwrap(value);
  client->RequireOpen();
  return client;
}

void Client::RequireOpen() const {
  if (closing_) throw Failure("CLOSED", "The Kafka client is closed");
}

void Client::Start() {
  std::thread([self = shared_from_this()] { self->Serve(); }).detach();
}

void Client::Attach(const std::shared_ptr<Pump>& pump) {
  if (pump_) throw Failure("INVALID_STATE", "The Kafka client already moves records");
  std::thread([pump, use = Borrow()] { pump->Run(); }).detach();
  const std::scoped_lock lock(mutex_);
  pump_ = pump;
}

Client::Use Client::Borrow() {
  RequireOpen();
  const std::scoped_lock lock(mutex_);
  uses_++;
  return {handle_, [self = shared_from_this()](rd::Handle* /*handle*/) {
            const std::scoped_lock held(self->mutex_);
            if (--self->uses_ == 0 && self->closing_) rd::queue_yield(self->events_);
          }};
}

Napi::Promise Client::Ask(Napi::Env env, const Request& request, Parser parser) {
  RequireOpen();
  const auto answer = Napi::Promise::Deferred::New(env);
  const int code = request(events_, &questions_.emplace_back(Question{answer, parser}));
  if (code != 0) {
    questions_.pop_back();
    answer.Resolve(Status::Of(code).ToObject(env));
  }
  return answer.Promise();
}

Napi::Promise Client::AskAside(Napi::Env env, Request request, Parser parser) {
  Use use = Borrow();
  const auto answer = Napi::Promise::Deferred::New(env);
  const auto question = questions_.insert(questions_.end(), Question{answer, parser});
  std::thread([this, use = std::move(use), request = std::move(request), question]() mutable {
    const int code = std::exchange(request, nullptr)(events_, &*question);
    if (code == 0) return;
    Post([self = shared_from_this(), question, code](Napi::Env env, Napi::Function /*listener*/) {
      question->answer.Resolve(Status::Of(code).ToObject(env));
      self->questions_.erase(question);
    });
  }).detach();
  return answer.Promise();
}

void Client::Answer(Napi::Env env, rd::Event* event) {
  for (auto question = questions_.begin(); question != questions_.end(); ++question) {
    if (&*question != rd::event_opaque(event)) continue;
    const Question asked = *question;
    questions_.erase(question);
    const int code = rd::event_error(event);
    Napi::Object result = Status::Of(code, rd::event_error_string(event)).ToObject(env);
    if (code == 0 && asked.parser != nullptr) result["items"] = asked.parser(env, event);
    asked.answer.Resolve(result);
    return;
  }
}

Napi::Promise Client::Call(Napi::Env env, std::function<Completion(rd::Handle*)> call) {
  const auto result = Napi::Promise::Deferred::New(env);
  std::thread([this, use = Borrow(), call = std::move(call), result]() mutable {
    Completion completion = std::exchange(call, nullptr)(use.get());
    Post([result, completion = std::move(completion)](Napi::Env env, Napi::Function /*listener*/) {
      result.Resolve(completion(env));
    });
  }).detach();
  return result.Promise();
}

Napi::Promise Client::Close(Napi::Env env) {
  const auto closed = Napi::Promise::Deferred::New(env);
  if (pump_) pump_->Stop();
  const std::scoped_lock lock(mutex_);
  closing_ = true;
  on_closed_ = [closed](Napi::Env env, Napi::Function /*listener*/) {
    closed.Resolve(env.Undefined());
  };
  rd::queue_yield(events_);
  return closed.Promise();
}

void Client::WatchGroup() {
  watches_group_ = true;
  rd::queue_yield(events_);
}

// The member fetches nothing, so its answer lists no partitions; librdkafka tracks what the group
// granted separately.
void Client::AnswerRebalance(int code) {
  rd::assign(handle_, code == rd::kErrAssignPartitions ? NewPartitionList().get() : nullptr);
}

void Client::Serve() {
  const auto finished = [this] {
    const std::scoped_lock lock(mutex_);
    return closing_ && uses_ == 0;
  };
  auto next_poll = std::chrono::steady_clock::now();
  while (!finished()) {
    ServeOne(watches_group_ ? kMemberPoll.count() : kIdlePollMs);
    // A poll can cause a debug line, so not every event may cause a poll.
    const auto now = std::chrono::steady_clock::now();
    if (!watches_group_ || now < next_poll) continue;
    next_poll = now + kMemberPoll / 2;
    NoteMemberId(Membership(handle_).member_id());
  }
  if (is_consumer_) LeaveGroup();
  rd::queue_destroy(events_);
  pump_.reset();
  Post(std::move(on_closed_));
  mailbox_.Close();
}

void Client::LeaveGroup() {
  // librdkafka refuses to close after a fatal error, when there is no group left to leave. An open
  // rebalance must be answered even then, or the client cannot be destroyed.
  const bool refused = Status::Take(rd::consumer_close_queue(handle_, events_)).code != 0;
  int unanswered = 0;
  auto changed_at = std::chrono::steady_clock::now();
  while (rd::consumer_closed(handle_) == 0) {
    const rd::Owned<rd::Event> event(rd::queue_poll(events_, kClosingPoll.count()),
                                     rd::event_destroy);
    const auto now = std::chrono::steady_clock::now();
    if (rd::event_type(event.get()) == rd::kEventRebalance) {
      unanswered = rd::event_error(event.get());
      changed_at = now;
    }
    // While closing, one answer serves every open event, and a needless one blocks for ever if the
    // group ends meanwhile. So answer only when the group has had a moment to end without it.
    if (now - changed_at < kClosingPoll) continue;
    if (unanswered != 0 && rd::consumer_closed(handle_) == 0) {
      AnswerRebalance(std::exchange(unanswered, 0));
    }
    if (refused) return;
  }
}

void Client::ServeOne(int timeout_ms) {
  rd::Owned<rd::Event> event(rd::queue_poll(events_, timeout_ms), rd::event_destroy);
  if (!event) return;
  switch (rd::event_type(event.get())) {
    case rd::kEventDelivery: {
      std::unique_lock lock(mutex_);
      const std::shared_ptr<Pump> pump = pump_;
      lock.unlock();
      if (pump) pump->OnDelivery(event.get());
      break;
    }
    case rd::kEventLog:
    case rd::kEventError:
      Report(event.get());
      break;
    case rd::kEventRebalance:
      OnRebalance(event.get());
      break;
    default:
      // The letter is the event's only owner, so it is destroyed before the client is.
      Post([self = shared_from_this(), result = std::shared_ptr<rd::Event>(std::move(event))](
               Napi::Env env, Napi::Function /*listener*/) { self->Answer(env, result.get()); });
  }
}

void Client::Report(rd::Event* event) {
  const char* facility = "";
  const char* text = "";
  int level = 0;
  const bool is_log = rd::event_log(event, &facility, &text, &level) == 0;
  const bool fatal = !is_log && rd::event_error_is_fatal(event) != 0;
  if (!fatal && unread_reports_ >= kMaxUnreadReports) return;
  unread_reports_++;
  const Status status =
      is_log ? Status{0, text} : Status::Of(rd::event_error(event), rd::event_error_string(event));
  Post([self = shared_from_this(), status, is_log, fatal, level, source = std::string(facility)](
           Napi::Env env, Napi::Function listener) {
    self->unread_reports_--;
    Napi::Object report = status.ToObject(env);
    report["type"] = Napi::String::New(env, is_log ? "log" : "error");
    report["fatal"] = fatal;
    report["level"] = level;
    report["facility"] = source;
    listener.Call({report});
  });
}

// A revocation only begins a rebalance: the member keeps its id, and for now its generation.
void Client::OnRebalance(rd::Event* event) {
  const int code = rd::event_error(event);
  // Before the answer, librdkafka does not go on to the next generation.
  const Membership membership(handle_);
  if (code == rd::kErrAssignPartitions) {
    gate_->EndRebalance();
  } else {
    gate_->BeginRebalance();
  }
  AnswerRebalance(code);
  const std::string member_id = membership.member_id();
  const int generation = membership.generation();
  NoteMemberId(member_id);
  if (code != rd::kErrAssignPartitions || member_id.empty() || generation < 0) return;
  member_id_ = member_id;
  const rd::PartitionList* granted = rd::event_topic_partition_list(event);
  const bool leads =
      granted != nullptr && std::any_of(granted->elems, granted->elems + granted->cnt,
                                        [](const auto& each) { return each.partition == 0; });
  Post([member_id, generation, leads](Napi::Env env, Napi::Function listener) {
    Napi::Object joined = Napi::Object::New(env);
    joined["type"] = Napi::String::New(env, "joined");
    joined["memberId"] = member_id;
    joined["generation"] = generation;
    joined["leads"] = leads;
    listener.Call({joined});
  });
}

// librdkafka drops its member id whenever it finds that its session has ended.
void Client::NoteMemberId(const std::string& member_id) {
  if (member_id_.empty() || member_id_ == member_id) return;
  member_id_.clear();
  Post([](Napi::Env env, Napi::Function listener) {
    Napi::Object lost = Napi::Object::New(env);
    lost["type"] = Napi::String::New(env, "lost");
    listener.Call({lost});
  });
}

}  // namespace streambed::kafka
