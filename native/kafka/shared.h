// Lets another JavaScript thread of the process reach a native object, by a number that survives
// postMessage.
#pragma once

#include <napi.h>

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>

#include "kafka/values.h"
#include "support/failure.h"

namespace streambed::kafka {

template <typename T>
class Shared {
 public:
  // Takes a handle, and returns its number. The number does not keep the object alive.
  static Napi::Value Share(const Napi::CallbackInfo& info) {
    const std::shared_ptr<T>& object = Opaque<T>::Unwrap(info[0]);
    Registry& all = registry();
    std::unique_lock lock(all.mutex);
    for (auto entry = all.objects.begin(); entry != all.objects.end();) {
      entry = entry->second.expired() ? all.objects.erase(entry) : std::next(entry);
    }
    const size_t id = ++all.last_id;
    all.objects[id] = object;
    lock.unlock();
    return Napi::Number::New(info.Env(), static_cast<double>(id));
  }

  // Throws CLOSED if the object is gone.
  static std::shared_ptr<T> Find(const Napi::Value& value) {
    const size_t id = ToSize(value, "The id");
    Registry& all = registry();
    const std::scoped_lock lock(all.mutex);
    const auto entry = all.objects.find(id);
    std::shared_ptr<T> object = entry == all.objects.end() ? nullptr : entry->second.lock();
    if (!object) throw Failure("CLOSED", "The Kafka client is closed");
    return object;
  }

 private:
  struct Registry {
    std::mutex mutex;
    std::map<size_t, std::weak_ptr<T>> objects;
    size_t last_id = 0;
  };

  // Never destroyed: other threads still run while the process exits.
  static Registry& registry() {
    static auto* const instance = new Registry();
    return *instance;
  }
};

}  // namespace streambed::kafka
