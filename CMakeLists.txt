# Builds the vendored libraries. The addon that ships is built by binding.gyp.
cmake_minimum_required(VERSION 3.21)
project(streambed C CXX)

include(native/vendor/libraries.cmake)
