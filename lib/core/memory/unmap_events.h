#ifndef METAROCE_LIB_CORE_MEMORY_UNMAP_EVENTS_H_
#define METAROCE_LIB_CORE_MEMORY_UNMAP_EVENTS_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/address_range.h"
#include "base/unique_fd.h"

namespace metaroce::internal {

// A userfaultfd that reports only unmapping: by munmap(), mremap(), brk() or a mapping placed on
// top. Each of those calls returns only once its event has been read.
//
// Ranges are registered for write protection, which is never applied, so no page fault waits.
class UnmapEvents {
 public:
  // Nothing if the system lacks or forbids it.
  static std::optional<UnmapEvents> Open();

  int fd() const { return fd_.get(); }

  // Returns the whole pages around `range` that it now reports on. It cannot for memory that
  // another userfaultfd has, nor for some kinds of mapping.
  std::optional<AddressRange> Register(AddressRange range) const;
  void Unregister(AddressRange range) const;
  // Where the mapping that holds `address` ends, if the kernel can say so cheaply (Linux 6.11).
  std::optional<uintptr_t> EndOfMapping(uintptr_t address) const;

  // Whether some call has begun to unmap a registered range, and still waits for Read().
  bool AnyUnderWay() const;
  // The next range that was unmapped, if any. It does not block.
  std::optional<AddressRange> Read() const;

 private:
  UnmapEvents() = default;

  UniqueFd fd_;
  UniqueFd maps_;
  size_t page_bytes_ = 0;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_MEMORY_UNMAP_EVENTS_H_
