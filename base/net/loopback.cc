#include "base/net/loopback.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/net/ip_address.h"
#include "base/unique_fd.h"

namespace metaroce {
namespace {

uint32_t NonZeroHalf(uint64_t value) { return value % UINT16_MAX + 1; }

uint32_t BootHalf() {
  const UniqueFd file(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
  // Some containers mount an id of their own there, and may still share the host's network.
  struct statfs source = {};
  if (fstatfs(file.get(), &source) != 0 || source.f_type != PROC_SUPER_MAGIC) return 0;
  std::array<char, 8> digits = {};
  if (read(file.get(), digits.data(), digits.size()) != std::ssize(digits)) return 0;
  uint32_t value = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), value, 16);
  return NonZeroHalf(value);
}

uint32_t NamespaceHalf() {
  struct stat status = {};
  return stat("/proc/thread-self/ns/net", &status) == 0 ? NonZeroHalf(status.st_ino) : 0;
}

}  // namespace

bool AreAllLoopback(std::span<const Endpoint> planes) {
  return !planes.empty() &&
         std::ranges::all_of(planes, [](const Endpoint& plane) { return IsLoopback(plane.host); });
}

uint32_t LoopbackId() { return BootHalf() << 16 | NamespaceHalf(); }

bool AreDifferentLoopbacks(uint32_t a, uint32_t b) {
  const auto differ = [](uint16_t x, uint16_t y) { return x != 0 && y != 0 && x != y; };
  return differ(a >> 16, b >> 16) || differ(a, b);
}

}  // namespace metaroce
