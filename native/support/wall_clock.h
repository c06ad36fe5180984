#pragma once

#include <chrono>
#include <cstdint>

namespace streambed {

inline int64_t WallClockMs() {
  const auto since_epoch = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(since_epoch).count();
}

}  // namespace streambed
