#include "rocksdb/file_lock.h"

#include <system_error>

#include "support/failure.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#endif

namespace streambed {
namespace {

[[noreturn]] void Refuse(bool held, int system_error) {
  if (held) {
    throw Failure("STATE_LOCKED",
                  "It is in use, by this process or another. Close the other user first, or "
                  "choose another directory");
  }
  const std::error_code error(system_error, std::system_category());
  throw Failure(error == std::errc::no_space_on_device ? "DISK_FULL" : "IO_ERROR", error.message());
}

}  // namespace

#ifdef _WIN32

FileLock::FileLock(const std::string& path) {
  std::wstring wide(path.size() + 1, L'\0');
  MultiByteToWideChar(CP_UTF8, 0, path.c_str(), -1, wide.data(), static_cast<int>(wide.size()));
  HANDLE file = CreateFileW(wide.c_str(), GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_DELETE,
                            nullptr, OPEN_ALWAYS, FILE_ATTRIBUTE_NORMAL, nullptr);
  if (file == INVALID_HANDLE_VALUE) {
    const DWORD error = GetLastError();
    Refuse(error == ERROR_SHARING_VIOLATION, static_cast<int>(error));
  }
  file_ = reinterpret_cast<intptr_t>(file);
}

FileLock::~FileLock() { CloseHandle(reinterpret_cast<HANDLE>(file_)); }

#else

FileLock::FileLock(const std::string& path) {
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) Refuse(false, errno);
  if (flock(file, LOCK_EX | LOCK_NB) != 0) {
    const int error = errno;
    close(file);
    Refuse(error == EWOULDBLOCK, error);
  }
  file_ = file;
}

FileLock::~FileLock() {
  // A child that is between fork and exec shares the open file, so closing is not enough.
  flock(static_cast<int>(file_), LOCK_UN);
  close(static_cast<int>(file_));
}

#endif

}  // namespace streambed
