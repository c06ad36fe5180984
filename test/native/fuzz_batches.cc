// Usage: fuzz_batches SEED ROUNDS. Each round packs random records, checks that they read back,
// and then damages them: a reader must either refuse the bytes or stay inside them.
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <list>
#include <random>
#include <vector>

#include "rocksdb/fields.h"
#include "support/packed_batch.h"

namespace streambed {
namespace {

constexpr int kDamagesPerRound = 8;

void Require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "fuzz_batches: %s\n", what);
  std::abort();
}

void RequireInside(std::string_view whole, const NullableBytes& part) {
  if (!part || part->empty()) return;
  Require(part->data() >= whole.data() && part->size() <= whole.size() &&
              part->data() + part->size() <= whole.data() + whole.size(),
          "a view reaches outside its batch");
}

// Reads every record and header, and packs them again.
std::string Repack(std::string_view batch) {
  std::string again;
  for (PackedReader reader(batch); !reader.done();) {
    PackedRecord record = reader.NextRecord();
    for (const NullableBytes& part : {record.key, record.value, NullableBytes(record.headers)}) {
      RequireInside(batch, part);
    }
    std::string headers;
    for (PackedReader inner(record.headers); !inner.done();) {
      const PackedHeader header = inner.NextHeader();
      RequireInside(record.headers, header.name);
      RequireInside(record.headers, header.value);
      AppendHeader(headers, header);
    }
    record.headers = headers;
    AppendRecord(again, record);
  }
  return again;
}

std::string RepackFields(std::string_view fields) {
  std::string again;
  for (FieldReader reader(fields); !reader.done();) {
    const std::string_view field = reader.Field();
    RequireInside(fields, field);
    AppendField(again, field);
  }
  return again;
}

class Fuzzer {
 public:
  explicit Fuzzer(uint64_t seed) : random_(seed) {}

  void Round() {
    texts_.clear();
    std::string batch;
    std::string fields;
    for (size_t count = 1 + Below(4); count > 0; --count) {
      std::string headers;
      for (size_t left = Below(3); left > 0; --left) AppendHeader(headers, {Text(), MaybeText()});
      AppendRecord(batch, {WholeNumber(), WholeNumber(), static_cast<int32_t>(random_()),
                           static_cast<int32_t>(random_()), MaybeText(), MaybeText(), headers});
      AppendField(fields, Text());
    }
    Try(batch, Repack);
    Try(fields, RepackFields);
  }

  size_t accepted = 0;
  size_t refused = 0;

 private:
  size_t Below(size_t limit) { return random_() % limit; }
  int64_t WholeNumber() { return static_cast<int64_t>(random_() >> (11 + Below(53))) - 1; }
  NullableBytes MaybeText() { return Below(4) == 0 ? NullableBytes() : Text(); }

  std::string_view Text() {
    std::string& text = texts_.emplace_back(Below(12), '\0');
    for (char& byte : text) byte = static_cast<char>(random_());
    return text;
  }

  template <typename T>
  void Overwrite(std::string& bytes, size_t at, const std::vector<T>& choices) {
    const T value = choices[Below(choices.size())];
    bytes.replace(at, sizeof(T), reinterpret_cast<const char*>(&value), sizeof(T));
  }

  std::string Damaged(std::string bytes) {
    using Real = std::numeric_limits<double>;
    // Half of the damage lands on a field of the first record's prefix.
    const size_t at = (Below(2) == 0 ? 4 * Below(9) : Below(bytes.size())) % bytes.size();
    const auto left = static_cast<int32_t>(bytes.size() - at);
    switch (Below(5)) {
      case 0:
        bytes.resize(at);
        break;
      case 1:
        bytes[at] = static_cast<char>(bytes[at] ^ (1 << Below(8)));
        break;
      case 2:
        Overwrite<int32_t>(bytes, at, {0, -1, -2, INT32_MIN, INT32_MAX, left, left - 3, left - 4});
        break;
      case 3:
        Overwrite<double>(bytes, at,
                          {Real::quiet_NaN(), Real::infinity(), -Real::infinity(), 0x1p63, -0x1p63,
                           0x1p64, 0.5, -0.0});
        break;
      default:
        bytes.insert(at, Text());
    }
    return bytes;
  }

  void Try(const std::string& valid, std::string (*repack)(std::string_view)) {
    Require(repack(valid) == valid, "a valid batch does not read back as it was written");
    for (int damage = 0; damage < kDamagesPerRound; ++damage) {
      const std::string damaged = Damaged(valid);
      // No spare capacity, so that AddressSanitizer sees a read of one byte too many.
      const std::vector<char> exact(damaged.begin(), damaged.end());
      try {
        Require(repack({exact.data(), exact.size()}).size() == exact.size(), "bytes were skipped");
        ++accepted;
      } catch (const Failure& failure) {
        Require(std::string_view(failure.code()) == "CORRUPT_BATCH", "a refusal has another code");
        ++refused;
      }
    }
  }

  std::mt19937_64 random_;
  std::list<std::string> texts_;
};

}  // namespace
}  // namespace streambed

int main(int count, char** arguments) {
  streambed::Require(count == 3, "usage: fuzz_batches SEED ROUNDS");
  streambed::Fuzzer fuzzer(std::strtoull(arguments[1], nullptr, 10));
  for (auto left = std::strtoull(arguments[2], nullptr, 10); left > 0; --left) fuzzer.Round();
  std::printf("%zu damaged batches accepted, %zu refused\n", fuzzer.accepted, fuzzer.refused);
  streambed::Require(fuzzer.accepted > 0 && fuzzer.refused > 0, "one outcome was never reached");
}
