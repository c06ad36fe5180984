# Builds the vendored libraries; or, under cmake-js, the addon and the fuzzer with sanitizers
# (scripts/sanitize.js). The addon that ships is built by binding.gyp.
cmake_minimum_required(VERSION 3.21)
project(streambed C CXX)

if(NOT CMAKE_JS_VERSION)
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
native_inputs(vendor vendor)
find_package(Threads REQUIRED)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_FLAGS_RELEASE "-Og -g1 -fno-omit-frame-pointer")
set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
add_compile_options(${sanitizers})
add_link_options(${sanitizers})
add_compile_definitions(_GLIBCXX_ASSERTIONS)
include_directories(native)

add_library(streambed MODULE ${sources})
set_target_properties(streambed PROPERTIES PREFIX "" SUFFIX ".node")
target_include_directories(streambed SYSTEM PRIVATE ${CMAKE_JS_INC} ${vendor}/include)
# As in binding.gyp. NDEBUG must match the RocksDB build, since it changes the layout of classes.
target_compile_definitions(streambed PRIVATE NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS
  NODE_ADDON_API_CPP_EXCEPTIONS_ALL NODE_ADDON_API_DISABLE_DEPRECATED
  NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS NDEBUG)
foreach(library rocksdb snappy lz4 zstd)
  target_link_libraries(streambed PRIVATE ${vendor}/lib/lib${library}.a)
endforeach()
target_link_libraries(streambed PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(streambed PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)

add_executable(fuzz_batches test/native/fuzz_batches.cc)
set_target_properties(fuzz_batches PROPERTIES RUNTIME_OUTPUT_DIRECTORY Release)
