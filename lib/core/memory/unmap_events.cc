#include "lib/core/memory/unmap_events.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace metaroce::internal {
namespace {

// What older headers lack. The features allow shared and huge pages (Linux 5.19), and then any kind
// of mapping (6.7).
constexpr int kUserModeOnly = 1;
constexpr uint64_t kSharedAndHuge = 1U << 12;
constexpr uint64_t kAnyMapping = 1U << 15;

// The start of `struct procmap_query`. Its size field lets a caller leave out the rest.
struct MappingQuery {
  uint64_t size = sizeof(MappingQuery);
  uint64_t flags = 0;
  uint64_t address = 0;
  uint64_t begin = 0;
  uint64_t end = 0;
};
constexpr unsigned kQueryMapping = _IOC(_IOC_READ | _IOC_WRITE, 'f', 17, 104);

constexpr size_t kHugePageBytes = size_t{2} << 20;
constexpr size_t kGiganticPageBytes = size_t{1} << 30;

int OpenUserfaultfd() {
  const auto open = [](int flags) {
    return static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | flags));
  };
  const int fd = open(kUserModeOnly);
  return fd < 0 && errno == EINVAL ? open(0) : fd;
}

AddressRange Widen(AddressRange range, size_t page_bytes) {
  return {range.begin & ~(page_bytes - 1), (range.end + page_bytes - 1) & ~(page_bytes - 1)};
}

bool IsMapped(AddressRange range) {
  return range.begin < range.end &&
         msync(reinterpret_cast<void*>(range.begin), range.size(), MS_ASYNC) == 0;
}

}  // namespace

std::optional<UnmapEvents> UnmapEvents::Open() {
  UnmapEvents self;
  self.fd_ = UniqueFd::CloseOnFork(OpenUserfaultfd);
  if (!self.fd_.valid()) return std::nullopt;
  for (const uint64_t more : {kAnyMapping | kSharedAndHuge, kSharedAndHuge, uint64_t{0}}) {
    // Without the event for mremap(), a range that moves is reported as unmapped.
    uffdio_api api = {.api = UFFD_API, .features = UFFD_FEATURE_EVENT_UNMAP | more, .ioctls = 0};
    if (ioctl(self.fd(), UFFDIO_API, &api) != 0) continue;
    self.maps_ =
        UniqueFd::CloseOnFork([] { return open("/proc/self/maps", O_RDONLY | O_CLOEXEC); });
    self.page_bytes_ = sysconf(_SC_PAGESIZE);
    return self;
  }
  return std::nullopt;
}

std::optional<AddressRange> UnmapEvents::Register(AddressRange range) const {
  // Huge pages are taken only whole.
  for (const size_t page_bytes : {page_bytes_, kHugePageBytes, kGiganticPageBytes}) {
    const AddressRange pages = Widen(range, page_bytes);
    // The kernel would pass over holes, and take all the mappings between them.
    if (pages.size() >= kHugePageBytes && !IsMapped(pages)) break;
    uffdio_register request = {
        .range = {pages.begin, pages.size()}, .mode = UFFDIO_REGISTER_MODE_WP, .ioctls = 0};
    if (ioctl(fd(), UFFDIO_REGISTER, &request) == 0) return pages;
    if (errno != EINVAL) break;
  }
  return std::nullopt;
}

void UnmapEvents::Unregister(AddressRange range) const {
  uffdio_range request = {range.begin, range.size()};
  ioctl(fd(), UFFDIO_UNREGISTER, &request);
}

std::optional<uintptr_t> UnmapEvents::EndOfMapping(uintptr_t address) const {
  MappingQuery query = {.address = address};
  if (ioctl(maps_.get(), kQueryMapping, &query) != 0) return std::nullopt;
  return query.end;
}

// During an unmap the kernel returns EAGAIN, and it checks that before it rejects the empty range.
bool UnmapEvents::AnyUnderWay() const {
  uffdio_writeprotect nothing = {};
  return ioctl(fd(), UFFDIO_WRITEPROTECT, &nothing) != 0 && errno == EAGAIN;
}

std::optional<AddressRange> UnmapEvents::Read() const {
  uffd_msg message = {};
  while (read(fd(), &message, sizeof(message)) == sizeof(message)) {
    if (message.event == UFFD_EVENT_UNMAP) {
      return AddressRange{message.arg.remove.start, message.arg.remove.end};
    }
  }
  return std::nullopt;
}

}  // namespace metaroce::internal
