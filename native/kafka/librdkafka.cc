#include "kafka/librdkafka.h"

#include <mutex>

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace streambed::rd {
namespace {

#ifdef _WIN32
void* LibraryAt(const void* address) {
  HMODULE library = nullptr;
  GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, static_cast<LPCSTR>(address),
                     &library);
  return library;
}

void* Find(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}
#else
void* LibraryAt(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) == 0 ? nullptr : dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

void* Find(void* library, const char* name) { return dlsym(library, name); }
#endif

const char* FindAll(void* library) {
  const char* missing = nullptr;
  const auto find = [&](auto& function, const char* name) {
    void* address = library == nullptr ? nullptr : Find(library, name);
    if (address == nullptr) missing = name;
    function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(address);
  };
#define STREAMBED_FIND(name, ...) find(name, "rd_kafka_" #name);
  STREAMBED_LIBRDKAFKA(STREAMBED_FIND)
#undef STREAMBED_FIND
  return missing;
}

}  // namespace

std::string Load(const void* address) {
  // Never destroyed: librdkafka's threads still run while the process exits.
  static auto* const mutex = new std::mutex();
  static void* serving = nullptr;
  void* library = LibraryAt(address);
  const std::scoped_lock lock(*mutex);
  if (serving != nullptr) {
    return library == serving ? "" : "another copy of librdkafka already serves this process";
  }
  if (const char* missing = FindAll(library)) return std::string("its librdkafka lacks ") + missing;
  serving = library;
  return "";
}

}  // namespace streambed::rd
