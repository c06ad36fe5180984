#include "kafka/plugin.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>
#include <unordered_map>

#ifdef _MSC_VER
#include <intrin.h>
#define STREAMBED_CALLER _ReturnAddress()
#else
#define STREAMBED_CALLER __builtin_return_address(0)
#endif

#ifdef _WIN32
#define STREAMBED_EXPORT __declspec(dllexport)
#else
#define STREAMBED_EXPORT __attribute__((visibility("default")))
#endif

namespace streambed::kafka {
namespace {

constexpr const char* kName = "streambed";

struct Unclaimed {
  std::mutex mutex;
  std::unordered_map<uintptr_t, rd::Handle*> handles;
};

// Never destroyed: librdkafka's threads still run while the process exits.
Unclaimed& unclaimed() {
  static auto* const instance = new Unclaimed();
  return *instance;
}

int OnDestroy(rd::Handle* /*handle*/, void* ticket) {
  ClaimHandle(static_cast<uint32_t>(reinterpret_cast<uintptr_t>(ticket)));
  return 0;
}

int OnNew(rd::Handle* handle, const rd::Conf* /*conf*/, void* ticket, char* /*error*/,
          size_t /*error_size*/) {
  // The client has not started yet. Events take the place of the package's callbacks, so that one
  // delivery report covers a whole batch of records.
  rd::conf_set_dr_msg_cb(rd::conf(handle), nullptr);
  rd::conf_set_events(rd::conf(handle),
                      rd::kEventDelivery | rd::kEventLog | rd::kEventError | rd::kEventRebalance);
  const std::scoped_lock lock(unclaimed().mutex);
  unclaimed().handles[reinterpret_cast<uintptr_t>(ticket)] = handle;
  return rd::interceptor_add_on_destroy(handle, kName, OnDestroy, ticket);
}

// A copy of the settings has no interceptors until they are added again.
int Intercept(rd::Conf* conf, const rd::Conf* /*original*/, size_t /*filter_count*/,
              const char** /*filter*/, void* ticket) {
  rd::conf_interceptor_add_on_conf_dup(conf, kName, Intercept, ticket);
  return rd::conf_interceptor_add_on_new(conf, kName, OnNew, ticket);
}

int OnConfSet(rd::Conf* conf, const char* name, const char* value, char* /*error*/,
              size_t /*error_size*/, void* /*opaque*/) {
  if (value == nullptr || std::strcmp(name, "streambed.ticket") != 0) return rd::kConfUnknown;
  const uintptr_t ticket = std::strtoul(value, nullptr, 10);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): an interceptor's only state is one pointer.
  Intercept(conf, nullptr, 0, nullptr, reinterpret_cast<void*>(ticket));
  return 0;
}

}  // namespace

uint32_t NewTicket() {
  static std::atomic<uint32_t> last{0};
  return ++last;
}

rd::Handle* ClaimHandle(uint32_t ticket) {
  const std::scoped_lock lock(unclaimed().mutex);
  const auto entry = unclaimed().handles.extract(ticket);
  return entry ? entry.mapped() : nullptr;
}

// librdkafka calls this by name, so the caller's address tells which library to use.
// NOLINTNEXTLINE(readability-identifier-naming,misc-use-internal-linkage)
extern "C" STREAMBED_EXPORT int conf_init(rd::Conf* conf, void** /*opaque*/, char* error,
                                          size_t error_size) {
  if (const std::string problem = rd::Load(STREAMBED_CALLER); !problem.empty()) {
    (void)std::snprintf(error, error_size, "%s", problem.c_str());
    return rd::kErrFail;
  }
  rd::conf_interceptor_add_on_conf_set(conf, kName, OnConfSet, nullptr);
  return 0;
}

}  // namespace streambed::kafka
