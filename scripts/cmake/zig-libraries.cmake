# native/vendor/libraries.cmake, with what the prebuilds' targets need besides.

# RocksDB would compile every file for Arm's optional CRC and crypto extensions.
set(HAS_ARMV8_CRC OFF CACHE BOOL "" FORCE)
# Snappy makes errors of Clang's warnings.
add_compile_options(-w)

include(${PROJECT_SOURCE_DIR}/native/vendor/libraries.cmake)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # These two ask the running CPU before they use the extensions.
  set(crc32c ${ROCKSDB_SOURCE}/util/crc32c.cc ${ROCKSDB_SOURCE}/util/crc32c_arm64.cc)
  target_sources(rocksdb PRIVATE ${ROCKSDB_SOURCE}/util/crc32c_arm64.cc)
  set_source_files_properties(${crc32c} TARGET_DIRECTORY rocksdb PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -mcpu=baseline+crc+crypto)
endif()

if(WIN32)
  # The macros of their system headers would rename methods in the rest of a unity group.
  file(GLOB windows_port ${ROCKSDB_SOURCE}/port/win/*.cc)
  set_source_files_properties(${windows_port} TARGET_DIRECTORY rocksdb PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON)
else()
  # Only dead code refers to these, which the linker for Windows alone would mind.
  get_target_property(sources rocksdb SOURCES)
  list(FILTER sources EXCLUDE REGEX
    "^tools/|^test_util/.*util|^utilities/(backup|blob_db|fault_injection|persistent_cache|simulator_cache|transactions)")
  set_property(TARGET rocksdb PROPERTY SOURCES ${sources} ${ROCKSDB_SOURCE}/utilities/transactions/snapshot_checker.cc)
endif()
