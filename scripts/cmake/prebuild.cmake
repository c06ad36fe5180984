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
  # scripts/lib/mach-o.js then removes the other exports.
  target_link_libraries(streambed PRIVATE -Wl,-undefined,dynamic_lookup -Wl,-dead_strip -Wl,-x)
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
