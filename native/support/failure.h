#pragma once

#include <stdexcept>
#include <string>

namespace streambed {

// What native code throws, on any thread. It reaches JavaScript as a StreambedError.
class Failure : public std::runtime_error {
 public:
  // `code` is a string literal from the list in lib/support/errors.ts.
  Failure(const char* code, const std::string& message)
      : std::runtime_error(message), code_(code) {}

  [[nodiscard]] const char* code() const { return code_; }

 private:
  const char* code_;
};

}  // namespace streambed
