#pragma once

#include <napi.h>

#include <memory>
#include <typeindex>
#include <unordered_map>

namespace streambed {

// State that belongs to one JavaScript thread. The addon may be loaded by several, so nothing that
// refers to a JavaScript value may be static.
class Environment {
 public:
  static void Install(Napi::Env env) { env.SetInstanceData(new Environment()); }

  // The thread's only T, default-constructed on first use. Finalizers run in no fixed order at
  // teardown, so an object that needs it in its destructor keeps the pointer.
  template <typename T>
  static std::shared_ptr<T> Get(Napi::Env env) {
    std::shared_ptr<void>& slot = env.GetInstanceData<Environment>()->slots_[typeid(T)];
    if (!slot) slot = std::make_shared<T>();
    return std::static_pointer_cast<T>(slot);
  }

 private:
  std::unordered_map<std::type_index, std::shared_ptr<void>> slots_;
};

}  // namespace streambed
