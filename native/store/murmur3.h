// MurmurHash3 (x64, 128 bits) with Java's seed, by which a foreign-key join identifies a left
// value.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace streambed {

std::array<uint64_t, 2> Murmur3(std::string_view bytes);

}  // namespace streambed
