#ifndef METAROCE_TRANSPORT_MESSAGE_POSTED_BUFFERS_H_
#define METAROCE_TRANSPORT_MESSAGE_POSTED_BUFFERS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "metaroce/buffer.h"
#include "transport/message/placement.h"
#include "transport/message/queue_context.h"

namespace metaroce::transport {

// Checks a list against its regions, and returns its size.
absl::StatusOr<uint64_t> CheckBuffers(std::span<const LocalBuffer> list, const RegionTable& regions,
                                      uint32_t domain, Access access);
// The same for a list that will be copied, and so needs no regions.
absl::StatusOr<uint64_t> CheckInline(std::span<const LocalBuffer> list);

// The local bytes of one request or receive, as one run. It keeps its memory from use to use.
class PostedBuffers {
 public:
  // Each takes a list that has just passed its check.
  void Refer(std::span<const LocalBuffer> list, const RegionTable& regions);
  // If the list cannot be read, neither can the copy.
  void Copy(std::span<const LocalBuffer> list, const RegionTable& regions);

  // For a list that failed it after all. StillRegistered() then checks again.
  void Doubt() { checked_at_ = UINT64_MAX; }

  uint64_t size() const { return size_; }
  // None if they are in several parts.
  ProgramBytes contiguous() const {
    return parts_.empty() ? ProgramBytes(*regions_, only_) : ProgramBytes();
  }

  // A region may be destroyed at any time, so ask before each use.
  bool StillRegistered(const QueueContext& context, Access access) {
    return checked_at_ == context.engine.regions.removals() || Recheck(context, access);
  }

  // Both take a range within size(), and fail if the memory has gone. The first sets the payload.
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
  bool Recheck(const QueueContext& context, Access access);
  bool GatherParts(uint64_t offset, std::span<std::byte> scratch, wire::DataPacket& packet) const;
  bool ScatterParts(uint64_t offset, std::span<const std::byte> bytes,
                    const Placement& placement) const;

  const RegionTable* regions_ = nullptr;
  LocalBuffer only_;                // Unless there are parts.
  std::vector<LocalBuffer> parts_;  // None, or at least two.
  std::vector<std::byte> copy_;     // If not empty, it is what only_ points to.
  uint64_t size_ = 0;
  uint64_t checked_at_ = 0;
  bool unreadable_ = false;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_POSTED_BUFFERS_H_
