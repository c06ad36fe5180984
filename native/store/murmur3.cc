#include "store/murmur3.h"

#include <cstring>

namespace streambed {
namespace {

constexpr uint64_t kSeed = 104729;
constexpr uint64_t kC1 = 0x87c37b91114253d5;
constexpr uint64_t kC2 = 0x4cf5ad432745937f;

using Block = std::array<uint64_t, 2>;

uint64_t RotateLeft(uint64_t word, int bits) { return word << bits | word >> (64 - bits); }
uint64_t MixFirst(uint64_t word) { return RotateLeft(word * kC1, 31) * kC2; }
uint64_t MixSecond(uint64_t word) { return RotateLeft(word * kC2, 33) * kC1; }

uint64_t Finish(uint64_t word) {
  word = (word ^ word >> 33) * 0xff51afd7ed558ccd;
  word = (word ^ word >> 33) * 0xc4ceb9fe1a85ec53;
  return word ^ word >> 33;
}

}  // namespace

std::array<uint64_t, 2> Murmur3(std::string_view bytes) {
  const uint64_t length = bytes.size();
  uint64_t first = kSeed;
  uint64_t second = kSeed;
  for (; bytes.size() >= sizeof(Block); bytes.remove_prefix(sizeof(Block))) {
    Block block;
    std::memcpy(block.data(), bytes.data(), sizeof(Block));
    first = (RotateLeft(first ^ MixFirst(block[0]), 27) + second) * 5 + 0x52dce729;
    second = (RotateLeft(second ^ MixSecond(block[1]), 31) + first) * 5 + 0x38495ab5;
  }
  Block tail{};
  bytes.copy(reinterpret_cast<char*>(tail.data()), sizeof(Block));
  first ^= MixFirst(tail[0]) ^ length;
  second ^= MixSecond(tail[1]) ^ length;
  first += second;
  second = Finish(second + first);
  first = Finish(first) + second;
  return {first, second + first};
}

}  // namespace streambed
