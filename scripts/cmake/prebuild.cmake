# The addon as it ships: stripped, and with nothing exported but its entry points.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -ffunction-sections -fdata-sections -fvisibility-inlines-hidden")
set(node_api ${PROJECT_SOURCE_DIR}/node_modules/node-api-headers)
target_include_directories(streambed SYSTEM PRIVATE
  ${node_api}/include ${PROJECT_SOURCE_DIR}/node_modules/node-addon-api)

# Zig takes the same few flags for every target, and not all of those that CMake would choose.
set(CMAKE_CXX_CREATE_SHARED_MODULE
  "<CMAKE_CXX_COMPILER> <LANGUAGE_COMPILE_FLAGS> -shared -s -o <TARGET> <OBJECTS> <LINK_LIBRARIES>")
set(CMAKE_CXX_STANDARD_LIBRARIES "")

if(WIN32)
  # Links an import library, which binds the functions of a .def file to a module.
  function(import_from module definitions)
    set(library ${CMAKE_BINARY_DIR}/lib${module}.a)
    execute_process(COMMAND_ERROR_IS_FATAL ANY
      COMMAND ${ZIG} dlltool -m i386:x86-64 -D ${module} -d ${definitions} -l ${library})
    target_link_libraries(streambed PRIVATE ${library})
  endfunction()
  import_from(node.exe ${node_api}/def/node_api.def)
  # Without this, Zig links its own plain loops.
  file(CONFIGURE OUTPUT memory.def CONTENT "EXPORTS\nmemcpy\nmemmove\nmemcmp\nmemset\n")
  import_from(ucrtbase.dll ${CMAKE_BINARY_DIR}/memory.def)
  target_compile_definitions(streambed PRIVATE NOMINMAX WIN32_LEAN_AND_MEAN)
  target_link_libraries(streambed PRIVATE shlwapi rpcrt4 -Wl,--gc-sections)
elseif(APPLE)
  # Zig's linker takes no list of exports, and would let the loader replace the weak symbols of our
  # libc++ with those of the system's. So LLVM's linker links, against Zig's libraries.
  # Zig compiles its libc++ when a link first needs it, and -v prints where the archives are.
  file(CONFIGURE OUTPUT empty.cc CONTENT "")
  separate_arguments(flags UNIX_COMMAND "${CMAKE_CXX_FLAGS}")
  execute_process(COMMAND ${ZIG} c++ ${flags} -O2 -shared -s -v empty.cc -o empty.dylib
    WORKING_DIRECTORY ${CMAKE_BINARY_DIR} ERROR_VARIABLE log COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE " (/|-)" ";\\1" libcxx "${log}")
  list(FILTER libcxx INCLUDE REGEX "/libc\\+\\+(abi)?\\.a$")
  if(NOT libcxx)
    message(FATAL_ERROR "Zig did not say where its libc++ is:\n${log}")
  endif()

  list(TRANSFORM EXPORTS PREPEND _)
  list(JOIN EXPORTS "\n" exports)
  file(CONFIGURE OUTPUT exports.txt CONTENT "${exports}\n")
  string(REPLACE aarch64 arm64 arch ${CMAKE_SYSTEM_PROCESSOR})
  # Node-API's functions stay undefined until Node.js loads the addon. For arm64, the linker adds
  # the ad hoc signature without which macOS loads nothing.
  string(JOIN " " CMAKE_CXX_CREATE_SHARED_MODULE
    ${LD64} -dylib -arch ${arch} -platform_version macos ${MACOS_FLOOR} ${MACOS_FLOOR}
    -install_name @rpath/streambed.node -exported_symbols_list exports.txt
    -undefined dynamic_lookup -dead_strip -x -o <TARGET> <OBJECTS> <LINK_LIBRARIES>)
  target_link_libraries(streambed PRIVATE ${libcxx} ${LIBSYSTEM})
else()
  set(exports ${CMAKE_BINARY_DIR}/exports.map)
  file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: ${EXPORTS}; local: *; };")
  target_link_libraries(streambed PRIVATE
    -Wl,--version-script=exports.map -Wl,--gc-sections -Wl,-z,nodelete)
  if(ZIG_TRIPLE MATCHES "^aarch64-linux-gnu")
    # Arm's long double pulls in Zig's runtime, whose plain loops would replace glibc's functions.
    # These come first, and jump to glibc's by their versioned names.
    set(jumps "")
    foreach(name memcpy memmove memcmp memset bcmp)
      string(APPEND jumps "__asm__(\".text; .p2align 2; .symver glibc_${name}, ${name}@GLIBC_2.17;"
        " .globl ${name}; .hidden ${name}; .type ${name}, %function; ${name}: b glibc_${name}\");\n")
    endforeach()
    file(CONFIGURE OUTPUT memory.c CONTENT "${jumps}" @ONLY)
    target_sources(streambed PRIVATE ${CMAKE_BINARY_DIR}/memory.c)
  endif()
endif()
