#ifndef METAROCE_PROTECTION_DOMAIN_H_
#define METAROCE_PROTECTION_DOMAIN_H_

#include <concepts>
#include <cstddef>
#include <iterator>
#include <span>
#include <type_traits>
#include <utility>

#include "absl/status/statusor.h"
#include "metaroce/buffer.h"
#include "metaroce/completion_queue.h"
#include "metaroce/datagram_queue_pair.h"
#include "metaroce/handle.h"
#include "metaroce/memory_region.h"
#include "metaroce/memory_window.h"
#include "metaroce/queue_pair.h"

namespace metaroce {

// Joins regions to queue pairs: a key is good only on the queue pairs of its own domain.
class ProtectionDomain {
 public:
  // Nothing is pinned or copied. A request fails if it needs memory that has since been unmapped.
  absl::StatusOr<MemoryRegion> Register(void* data, size_t size,
                                        Access access = Access::kLocalWrite);
  // The same, but peers know its first byte as `remote_address`. Local buffers still name it by
  // its pointers. For atomics, the two must be equal modulo 8.
  absl::StatusOr<MemoryRegion> RegisterAt(void* data, size_t size, Access access,
                                          uint64_t remote_address);
  // The same as Register(), for memory that is sure to outlive the region. It skips watching for
  // munmap(), which is faster, but after one the key would reach whatever is mapped there next.
  absl::StatusOr<MemoryRegion> RegisterUnwatched(void* data, size_t size,
                                                 Access access = Access::kLocalWrite);
  // Constant memory can be the source of a request, and nothing more.
  absl::StatusOr<MemoryRegion> Register(const void* data, size_t size);

  // The same for an array, vector, string or span.
  template <typename Range, std::same_as<Access>... OptionalAccess>
  absl::StatusOr<MemoryRegion> Register(Range&& range, OptionalAccess... access) {
    static_assert(std::ranges::borrowed_range<Range>, "the memory must outlive this call");
    static_assert(std::is_trivially_copyable_v<std::remove_pointer_t<decltype(std::data(range))>>);
    return Register(std::data(range), std::size(range) * sizeof(*std::data(range)), access...);
  }

  // Moves a region of this device into this domain, with that access. It keeps its key, and must
  // have no window bound to it.
  absl::Status Reregister(MemoryRegion& region, Access access);

  absl::StatusOr<MemoryWindow> CreateWindow(WindowType type);

  // Requests and receives both complete on `cq`, unless the options name another for receives.
  absl::StatusOr<QueuePair> CreateQueuePair(CompletionQueue& cq,
                                            const QueuePairOptions& options = {});
  // Of the options it uses the depths, the queues, `slots_until_polled`, `max_send_bytes`,
  // `transport` and `number`. A datagram holds up to Device::max_mtu() bytes.
  absl::StatusOr<DatagramQueuePair> CreateDatagramQueuePair(CompletionQueue& cq,
                                                            const QueuePairOptions& options = {});

  absl::StatusOr<SharedReceiveQueue> CreateSharedReceiveQueue(
      const SharedReceiveQueueOptions& options = {});

 private:
  friend class Device;

  explicit ProtectionDomain(internal::Handle<internal::DomainState> state)
      : state_(std::move(state)) {}

  absl::StatusOr<MemoryRegion> AddRegion(void* data, size_t size, Access access,
                                         uint64_t remote_address, bool watched);

  internal::Handle<internal::DomainState> state_;
};

}  // namespace metaroce

#endif  // METAROCE_PROTECTION_DOMAIN_H_
