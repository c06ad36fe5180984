# The addon and the fuzzer under AddressSanitizer and UndefinedBehaviorSanitizer.
set(CMAKE_CXX_FLAGS_RELEASE "-Og -g1 -fno-omit-frame-pointer")
find_package(Threads REQUIRED)

target_include_directories(streambed SYSTEM PRIVATE ${CMAKE_JS_INC})
target_link_libraries(streambed PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(streambed PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)

add_executable(fuzz_batches test/native/fuzz_batches.cc)
set_target_properties(fuzz_batches PROPERTIES RUNTIME_OUTPUT_DIRECTORY Release)

set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
foreach(target streambed fuzz_batches)
  target_compile_options(${target} PRIVATE ${sanitizers})
  target_link_options(${target} PRIVATE ${sanitizers})
  target_compile_definitions(${target} PRIVATE _GLIBCXX_ASSERTIONS)
endforeach()
