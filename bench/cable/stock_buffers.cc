// With this preloaded, a program gets the socket buffers that a distribution gives a user without
// privilege. A network namespace cannot lower net.core.rmem_max and wmem_max for itself.

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
int setsockopt(int fd, int level, int name, const void* value, socklen_t length) noexcept {
  static constexpr unsigned kStockBytes = 212992;
  if (level == SOL_SOCKET && (name == SO_RCVBUFFORCE || name == SO_SNDBUFFORCE)) {
    errno = EPERM;
    return -1;
  }
  // The kernel, too, takes a negative size for a large one.
  if (level == SOL_SOCKET && (name == SO_RCVBUF || name == SO_SNDBUF) &&
      length >= sizeof(kStockBytes) && *static_cast<const unsigned*>(value) > kStockBytes) {
    value = &kStockBytes;
    length = sizeof(kStockBytes);
  }
  return static_cast<int>(syscall(SYS_setsockopt, fd, level, name, value, length));
}
