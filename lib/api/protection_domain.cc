#include "metaroce/protection_domain.h"

#include <mutex>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "lib/api/states.h"
#include "metaroce/settings.h"

namespace metaroce {
namespace {

// Half of the 16-bit CSN space, beyond which two receives could not be told apart.
constexpr uint32_t kMaxDepth = 1U << 15;

absl::Status CheckDepth(const char* name, uint32_t depth) {
  if (depth >= 1 && depth <= kMaxDepth) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("%s is %d; it must be from 1 to %d", name, depth, kMaxDepth));
}

}  // namespace

absl::StatusOr<MemoryRegion> ProtectionDomain::Register(void* data, size_t size, Access access) {
  const auto start = reinterpret_cast<uintptr_t>(data);
  if ((data == nullptr && size > 0) || start + size < start) {
    return absl::InvalidArgumentError(
        absl::StrFormat("cannot register %d bytes at %#x: that is not memory", size, start));
  }
  auto region = std::make_shared<internal::RegionState>(state_->device);
  auto* const bytes = static_cast<std::byte*>(data);
  {
    const std::lock_guard hold(state_->device->lock());
    region->key = state_->device->engine().Register({bytes, size, access, state_->id});
  }
  const LocalBuffer whole = {bytes, size, region->key};
  return MemoryRegion(internal::Handle(std::move(region)), whole);
}

absl::StatusOr<MemoryRegion> ProtectionDomain::Register(const void* data, size_t size) {
  return Register(const_cast<void*>(data), size, Access::kLocalRead);
}

absl::StatusOr<QueuePair> ProtectionDomain::CreateQueuePair(CompletionQueue& cq,
                                                            const QueuePairOptions& options) {
  METAROCE_RETURN_IF_ERROR(CheckDepth("send_depth", options.send_depth));
  METAROCE_RETURN_IF_ERROR(CheckDepth("receive_depth", options.receive_depth));
  if (options.transport) METAROCE_RETURN_IF_ERROR(Validate(*options.transport));

  internal::DeviceState& device = *state_->device;
  auto qp = std::make_shared<internal::QueuePairState>(state_->device);
  qp->send_cq = cq.state_.shared();
  qp->receive_cq = (options.receive_cq != nullptr ? *options.receive_cq : cq).state_.shared();
  if (qp->send_cq->device != qp->device || qp->receive_cq->device != qp->device) {
    return absl::InvalidArgumentError(
        "a queue pair's completion queues must come from the same device as its domain");
  }
  {
    const std::lock_guard hold(device.lock());
    METAROCE_ASSIGN_OR_RETURN(
        qp->slot, device.engine().Open({options.transport.value_or(device.config().transport),
                                        state_->id,
                                        {&qp->send_cq->ring, &qp->receive_cq->ring,
                                         options.send_depth, options.receive_depth}}));
  }
  return QueuePair(internal::Handle(std::move(qp)));
}

}  // namespace metaroce
