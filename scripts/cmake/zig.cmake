# The toolchain of the prebuilds: Zig's Clang, C library stubs and static libc++.
# scripts/lib/zig.js passes ZIG, ZIG_TRIPLE, CMAKE_SYSTEM_NAME and CMAKE_SYSTEM_PROCESSOR.
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG ZIG_TRIPLE)
# Linking a probe would compile libc++ once more.
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_C_COMPILER_ID_TEST_FLAGS_FIRST -c CACHE INTERNAL "")
set(CMAKE_CXX_COMPILER_ID_TEST_FLAGS_FIRST -c CACHE INTERNAL "")

set(CMAKE_C_COMPILER ${ZIG} cc)
set(CMAKE_CXX_COMPILER ${ZIG} c++)
set(CMAKE_ASM_COMPILER ${ZIG} cc)
set(CMAKE_AR ${ZIG})
foreach(language C CXX ASM)
  set(CMAKE_${language}_FLAGS_INIT "--target=${ZIG_TRIPLE} -mcpu=baseline -g0")
  set(CMAKE_${language}_CREATE_STATIC_LIBRARY "<CMAKE_AR> ar rcs <TARGET> <OBJECTS>")
endforeach()

# CMake insists on these for Windows and macOS, and nothing runs them.
set(CMAKE_RC_COMPILER ${ZIG})
set(CMAKE_INSTALL_NAME_TOOL ${ZIG})
