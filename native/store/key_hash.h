// The hash of keys in a store's in-memory tables.
#pragma once

#include <cstdint>
#include <string_view>

namespace streambed {

constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

// Keys come from outside, so the hash is seeded: nobody can prepare keys that collide.
uint64_t HashKey(std::string_view key);

}  // namespace streambed
