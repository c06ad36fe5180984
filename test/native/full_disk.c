// For LD_PRELOAD on Linux. While the path in FULL_DISK_MARKER exists, a write to a regular file is
// cut short and then fails, as on a full disk.
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t write(int file, const void* bytes, size_t count) {
  struct stat status;
  if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
      access(getenv("FULL_DISK_MARKER"), F_OK) == 0) {
    if (count < 16) {
      errno = ENOSPC;
      return -1;
    }
    count /= 2;
  }
  return syscall(SYS_write, file, bytes, count);
}
