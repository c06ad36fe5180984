# Builds the vendored libraries (scripts/lib/vendor.js), a prebuild (scripts/lib/prebuild.js), or,
# under cmake-js, the addon with sanitizers (scripts/sanitize.js). binding.gyp builds it from source.
cmake_minimum_required(VERSION 3.21)
project(streambed C CXX)

if(ROCKSDB_SOURCE AND ZIG)
  include(scripts/cmake/zig-libraries.cmake)
  return()
elseif(ROCKSDB_SOURCE)
  include(native/vendor/libraries.cmake)
  return()
endif()

function(native_inputs variable kind)
  execute_process(COMMAND node scripts/native-inputs.js ${kind}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE lines
    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "\n" ";" items "${lines}")
  set(${variable} ${items} PARENT_SCOPE)
endfunction()

native_inputs(sources sources)
if(NOT VENDOR)
  native_inputs(VENDOR vendor)
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
include_directories(native)

add_library(streambed MODULE ${sources})
set_target_properties(streambed PROPERTIES PREFIX "" SUFFIX ".node")
target_include_directories(streambed SYSTEM PRIVATE ${VENDOR}/include)
# As in binding.gyp. NDEBUG must match the RocksDB build, since it changes the layout of classes.
target_compile_definitions(streambed PRIVATE NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS
  NODE_ADDON_API_CPP_EXCEPTIONS_ALL NODE_ADDON_API_DISABLE_DEPRECATED
  NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS NDEBUG)
foreach(library rocksdb snappy lz4 zstd)
  target_link_libraries(streambed PRIVATE ${VENDOR}/lib/lib${library}.a)
endforeach()

if(ZIG)
  include(scripts/cmake/prebuild.cmake)
else()
  include(scripts/cmake/sanitize.cmake)
endif()
