#include "support/async.h"

#include <exception>
#include <utility>

#include "support/errors.h"

namespace streambed {
namespace {

class PromiseWorker : public Napi::AsyncWorker {
 public:
  PromiseWorker(Napi::Env env, std::function<Completion()> work)
      : Napi::AsyncWorker(env, "streambed"), deferred_(env), work_(std::move(work)) {}

  [[nodiscard]] Napi::Promise promise() const { return deferred_.Promise(); }

 private:
  void Execute() override {
    try {
      completion_ = work_();
    } catch (...) {
      exception_ = std::current_exception();
    }
    work_ = nullptr;
  }

  void OnOK() override {
    try {
      deferred_.Resolve(Guarded(Env(), [&] {
        if (exception_) std::rethrow_exception(exception_);
        return completion_ ? completion_(Env()) : Env().Undefined();
      }));
    } catch (const Napi::Error& error) {
      deferred_.Reject(error.Value());
    }
  }

  Napi::Promise::Deferred deferred_;
  std::function<Completion()> work_;
  Completion completion_;
  std::exception_ptr exception_;
};

}  // namespace

Napi::Promise RunAsync(Napi::Env env, std::function<Completion()> work) {
  auto* worker = new PromiseWorker(env, std::move(work));  // Deletes itself when done.
  const Napi::Promise promise = worker->promise();
  worker->Queue();
  return promise;
}

}  // namespace streambed
