#include "lib/adapters/verbs/mappings.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <memory>

#include "base/process/errors.h"
#include "lib/adapters/verbs/call.h"

namespace metaroce::verbs {
namespace {

// MADV_POPULATE_READ and MADV_POPULATE_WRITE of Linux 5.14, which older headers lack.
constexpr int kPopulateRead = 22;
constexpr int kPopulateWrite = 23;

bool MappingsAllow(uintptr_t start, uintptr_t end, bool write) {
  const std::unique_ptr<FILE, int (*)(FILE*)> maps(std::fopen("/proc/self/maps", "re"),
                                                   std::fclose);
  if (maps == nullptr) return false;
  uintptr_t low = 0;
  uintptr_t high = 0;
  std::array<char, 5> rights = {};
  while (start < end && std::fscanf(maps.get(), "%" SCNxPTR "-%" SCNxPTR " %4s%*[^\n]", &low, &high,
                                    rights.data()) == 3) {
    if (high <= start) continue;
    if (low > start || rights[0] != 'r' || (write && rights[1] != 'w')) return false;
    start = high;
  }
  return start >= end;
}

bool MayAccess(uintptr_t start, size_t length, bool write) {
  if (length == 0) return true;
  const uintptr_t end = start + length;
  start -= start % sysconf(_SC_PAGESIZE);
  const int advice = write ? kPopulateWrite : kPopulateRead;
  if (madvise(reinterpret_cast<void*>(start), end - start, advice) == 0) return true;
  // EINVAL stands for a missing right, and also for an older kernel and for a device's memory.
  return errno == EINVAL && MappingsAllow(start, end, write);
}

}  // namespace

int CheckMapped(uintptr_t start, size_t length, bool write) {
  if (MayAccess(start, length, write)) return 0;
  if (IsOutOfDescriptors(errno)) return Refuse(SystemError("read /proc/self/maps"));
  return Refuse(EFAULT, "not all %zu bytes at %#" PRIxPTR " are mapped and %s", length, start,
                write ? "writable" : "readable");
}

}  // namespace metaroce::verbs
