#include "transport/message/posted_buffers.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "metaroce/request.h"

namespace metaroce::transport {
namespace {

// Calls visit(memory, done) for each piece of a range, where `done` counts the bytes before it.
// Stops at the first call that fails.
template <typename Visit>
bool ForEachPiece(std::span<const LocalBuffer> parts, uint64_t offset, size_t length, Visit visit) {
  size_t done = 0;
  for (const LocalBuffer& part : parts) {
    const uint64_t skipped = std::min<uint64_t>(offset, part.size);
    const size_t size = std::min(part.size - skipped, length - done);
    if (size > 0 && !visit(part.Slice(skipped, size), done)) return false;
    offset -= skipped;
    done += size;
  }
  return true;
}

}  // namespace

[[gnu::noinline]] absl::StatusOr<uint64_t> CheckSeveralBuffers(std::span<const LocalBuffer> list,
                                                               const RegionTable& regions,
                                                               uint32_t domain, Access access) {
  if (list.size() > kMaxBuffers) {
    return absl::InvalidArgumentError(
        absl::StrFormat("a list of %d buffers is over the limit of %d", list.size(), kMaxBuffers));
  }
  uint64_t size = 0;
  for (const LocalBuffer& buffer : list) {
    METAROCE_RETURN_IF_ERROR(regions.CheckLocal(domain, buffer, access));
    if (__builtin_add_overflow(size, buffer.size, &size)) {
      return absl::InvalidArgumentError("the list is longer than memory can be");
    }
  }
  return size;
}

[[gnu::noinline]] absl::StatusOr<uint64_t> CheckInline(std::span<const LocalBuffer> list) {
  uint64_t size = 0;
  for (const LocalBuffer& buffer : list) {
    if (buffer.size > kMaxInlineBytes - size) {
      return absl::InvalidArgumentError(
          absl::StrFormat("inline data is limited to %d bytes; use a region", kMaxInlineBytes));
    }
    if (buffer.data == nullptr && buffer.size > 0) {
      return absl::InvalidArgumentError("an inline buffer has a size but no data");
    }
    size += buffer.size;
  }
  return size;
}

void PostedBuffers::SetParts(std::span<const LocalBuffer> list) {
  parts_.assign(list.begin(), list.end());
  for (const LocalBuffer& part : list) size_ += part.size;
}

void PostedBuffers::Copy(std::span<const LocalBuffer> list, const RegionTable& regions) {
  regions_ = &regions;
  unreadable_ = false;
  copy_.clear();
  parts_.clear();
  for (const LocalBuffer& part : list) {
    copy_.resize(copy_.size() + part.size);
    const ProgramBytes from(regions, {part.data, part.size});
    if (!from.Load(0, std::span(copy_).last(part.size))) unreadable_ = true;
  }
  only_ = {copy_.data(), copy_.size()};
  size_ = copy_.size();
}

// Two empty buffers pass every check, and keep it off the paths for one buffer.
void PostedBuffers::Discard(const RegionTable& regions) {
  Refer(std::array<LocalBuffer, 2>(), regions, 0);
  size_ = kEndless;
}

bool PostedBuffers::Recheck(const QueueContext& context, Access access) {
  const RegionTable& regions = context.engine.regions;
  const std::span<const LocalBuffer> list = parts_.empty() ? std::span(&only_, 1) : parts_;
  if (copy_.empty() && !CheckBuffers(list, regions, domain_, access).ok()) return false;
  checked_at_ = regions.removals();
  return true;
}

bool PostedBuffers::GatherParts(uint64_t offset, std::span<std::byte> scratch,
                                wire::DataPacket& packet) const {
  packet.payload = scratch;
  packet.payload_key = 0;
  return ForEachPiece(parts_, offset, scratch.size(), [&](const LocalBuffer& piece, size_t done) {
    const ProgramBytes from(*regions_, piece);
    if (piece.size < scratch.size()) return from.Load(0, scratch.subspan(done, piece.size));
    from.LendTo(packet);
    return true;
  });
}

bool PostedBuffers::ScatterParts(uint64_t offset, std::span<const std::byte> bytes,
                                 const Placement& placement) const {
  if (discards()) return true;
  return ForEachPiece(parts_, offset, bytes.size(), [&](const LocalBuffer& piece, size_t done) {
    return placement.Store(ProgramBytes(*regions_, piece), 0, bytes.subspan(done, piece.size));
  });
}

}  // namespace metaroce::transport
