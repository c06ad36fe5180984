#include "support/keep_loaded.h"

#ifdef _WIN32
#include <windows.h>
#elif defined(__APPLE__)
#include <dlfcn.h>
#endif

namespace streambed {

void KeepAddonLoaded() {
#ifdef _WIN32
  HMODULE addon = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<LPCWSTR>(&KeepAddonLoaded), &addon);
#elif defined(__APPLE__)
  Dl_info addon{};
  if (dladdr(reinterpret_cast<void*>(&KeepAddonLoaded), &addon) != 0) {
    dlopen(addon.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  }
#endif
}

}  // namespace streambed
