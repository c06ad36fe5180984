#include "store/key_hash.h"

#include <cstring>
#include <random>
#include <utility>

namespace streambed {
namespace {

uint64_t Mix(uint64_t left, uint64_t right) {
  const __uint128_t product = static_cast<__uint128_t>(left) * right;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

uint64_t RandomSeed() {
  std::random_device device;
  return (uint64_t{device()} << 32) | device();
}

template <typename Word>
uint64_t Load(const char* bytes) {
  Word word;
  std::memcpy(&word, bytes, sizeof(word));
  return word;
}

}  // namespace

uint64_t HashKey(std::string_view key) {
  static const std::pair<uint64_t, uint64_t> seeds{RandomSeed(), RandomSeed()};
  const char* at = key.data();
  size_t left = key.size();
  uint64_t state = seeds.first + left * kGoldenRatio;
  for (; left > 16; at += 16, left -= 16) {
    state = Mix(Load<uint64_t>(at) ^ seeds.second, Load<uint64_t>(at + 8) ^ state);
  }
  uint64_t head = 0;
  uint64_t tail = 0;
  if (left >= 8) {
    head = Load<uint64_t>(at);
    tail = Load<uint64_t>(at + left - 8);
  } else if (left >= 4) {
    head = Load<uint32_t>(at);
    tail = Load<uint32_t>(at + left - 4);
  } else {
    for (size_t index = 0; index < left; index++) head = head << 8 | Load<uint8_t>(at + index);
  }
  return Mix(Mix(head ^ seeds.second, tail ^ state), kGoldenRatio);
}

}  // namespace streambed
