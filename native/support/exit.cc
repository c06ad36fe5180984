#include "support/exit.h"

#ifndef _WIN32
#include <cstdlib>

// RocksDB creates static objects on first use. exit() would destroy them while its threads still
// run, and before any exit handler that was registered earlier. Compilers register those
// destructors through this function, so a private version that does nothing keeps all of the
// addon's statics alive to the end.
// NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*,readability-identifier-naming,misc-use-internal-linkage)
extern "C" __attribute__((visibility("hidden"))) int __cxa_atexit(void (* /*destroy*/)(void*),
                                                                  void* /*object*/,
                                                                  void* /*library*/) {
  return 0;
}

void streambed::AtExit(void (*last)()) {
#ifdef __GLIBC__
  // Its atexit is linked into the addon, and so would call the function above.
  static void (*const handler)() = last;
  static_cast<void>(on_exit([](int /*status*/, void* /*unused*/) { handler(); }, nullptr));
#else
  static_cast<void>(std::atexit(last));
#endif
}
#endif
