#pragma once

#include <napi.h>

#include <functional>

namespace streambed {

// Makes a promise's value, on the JavaScript thread. An empty one gives undefined.
using Completion = std::function<Napi::Value(Napi::Env)>;

// Runs `work` on libuv's pool; a Failure rejects the promise. For waits on the disk only: a wait
// on the network would starve the pool. `work` must hold no JavaScript value, and is destroyed on
// the pool's thread, before the promise settles.
Napi::Promise RunAsync(Napi::Env env, std::function<Completion()> work);

}  // namespace streambed
