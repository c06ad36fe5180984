#pragma once

#include <cstdint>
#include <string>

namespace streambed {

// An exclusive lock on a file, which is created if missing. It belongs to the open file, not to the
// process or the path, so it also excludes this process, and it dies with the process.
class FileLock {
 public:
  // Throws STATE_LOCKED if there is another holder.
  explicit FileLock(const std::string& path);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  FileLock(FileLock&&) = delete;
  FileLock& operator=(FileLock&&) = delete;

 private:
  intptr_t file_ = -1;
};

}  // namespace streambed
