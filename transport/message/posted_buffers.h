#ifndef METAROCE_TRANSPORT_MESSAGE_POSTED_BUFFERS_H_
#define METAROCE_TRANSPORT_MESSAGE_POSTED_BUFFERS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/status.h"
#include "metaroce/buffer.h"
#include "transport/message/placement.h"
#include "transport/message/queue_context.h"

namespace metaroce::transport {

absl::StatusOr<uint64_t> CheckSeveralBuffers(std::span<const LocalBuffer> list,
                                             const RegionTable& regions, uint32_t domain,
                                             Access access);
// Checks a list against its regions, and returns its size.
inline absl::StatusOr<uint64_t> CheckBuffers(std::span<const LocalBuffer> list,
                                             const RegionTable& regions, uint32_t domain,
                                             Access access) {
  if (list.size() != 1) return CheckSeveralBuffers(list, regions, domain, access);
  METAROCE_RETURN_IF_ERROR(regions.CheckLocal(domain, list[0], access));
  return list[0].size;
}
// The same for a list that will be copied, and so needs no regions.
absl::StatusOr<uint64_t> CheckInline(std::span<const LocalBuffer> list);

// The local buffers of one request or receive, addressed as one range of bytes. An object is reused
// for later posts, so that its vectors need no new allocation.
class PostedBuffers {
 public:
  // Each takes a list that has just passed its check. Refer() points to the program's memory.
  void Refer(std::span<const LocalBuffer> list, const RegionTable& regions, uint32_t domain) {
    domain_ = domain;
    regions_ = &regions;
    unreadable_ = false;
    checked_at_ = regions.removals();
    copy_.clear();
    parts_.clear();
    only_ = list.size() == 1 ? list[0] : LocalBuffer();
    size_ = only_.size;
    if (list.size() > 1) SetParts(list);
  }
  // Copies inline data. If the list cannot be read, Gather() will fail.
  [[gnu::noinline]] void Copy(std::span<const LocalBuffer> list, const RegionTable& regions);
  // Makes it take a message of any length, and store nothing.
  void Discard(const RegionTable& regions);
  bool discards() const { return size_ == kEndless; }

  // For a list that failed its check but was posted with `defer_errors`, so that StillRegistered()
  // checks again and fails.
  void MarkInvalid() { checked_at_ = UINT64_MAX; }

  // Call before use, if another engine may have checked the list.
  void UseWith(const RegionTable& regions) {
    if (std::exchange(regions_, &regions) != &regions) MarkInvalid();
  }

  uint64_t size() const { return size_; }
  // Empty if there are several buffers.
  ProgramBytes contiguous() const {
    return parts_.empty() ? ProgramBytes(*regions_, only_) : ProgramBytes();
  }

  bool is_one_readable_buffer() const { return parts_.empty() && !unreadable_; }

  // A region may be destroyed at any time, so ask before each use.
  bool StillRegistered(const QueueContext& context, Access access) {
    return checked_at_ == context.engine.regions.removals() || Recheck(context, access);
  }

  // Both take a range within size(), and fail if the memory can no longer be accessed. Gather()
  // sets the packet's payload, and uses `scratch` if the range spans two buffers.
  [[nodiscard]] bool Gather(uint64_t offset, size_t length, std::span<std::byte> scratch,
                            wire::DataPacket& packet) const {
    if (!parts_.empty()) return GatherParts(offset, scratch.first(length), packet);
    contiguous().Slice(offset, length).LendTo(packet);
    return !unreadable_;
  }
  [[nodiscard]] bool Scatter(uint64_t offset, std::span<const std::byte> bytes,
                             const Placement& placement) const {
    return parts_.empty() ? placement.Store(contiguous(), offset, bytes)
                          : ScatterParts(offset, bytes, placement);
  }

 private:
  static constexpr uint64_t kEndless = UINT64_MAX;

  [[gnu::noinline]] void SetParts(std::span<const LocalBuffer> list);
  bool Recheck(const QueueContext& context, Access access);
  bool GatherParts(uint64_t offset, std::span<std::byte> scratch, wire::DataPacket& packet) const;
  bool ScatterParts(uint64_t offset, std::span<const std::byte> bytes,
                    const Placement& placement) const;

  const RegionTable* regions_ = nullptr;
  LocalBuffer only_;                // The buffer, unless there are several.
  std::vector<LocalBuffer> parts_;  // Empty, or at least two buffers.
  std::vector<std::byte> copy_;     // If not empty, it is what only_ points to.
  uint64_t size_ = 0;
  uint64_t checked_at_ = 0;
  uint32_t domain_ = 0;  // That of a shared receive queue need not be the QP's.
  bool unreadable_ = false;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_POSTED_BUFFERS_H_
