#include "metaroce/protection_domain.h"

#include <mutex>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "lib/api/states.h"
#include "lib/settings/profiles.h"
#include "metaroce/settings.h"

namespace metaroce {
namespace {

constexpr uint32_t kMaxSharedDepth = 1U << 20;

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
  if (options.transport) METAROCE_RETURN_IF_ERROR(Validate(*options.transport));
  internal::DeviceState& device = *state_->device;
  METAROCE_ASSIGN_OR_RETURN(TransportConfig config,
                            WithProfile(device.config(), options.profile.value_or(""),
                                        options.transport.value_or(device.config().transport)));
  const auto qp = std::make_shared<internal::QueuePairState>(
      state_->device,
      transport::ConnectionOptions{std::move(config), state_->id, options.first_sent},
      options.profile);
  {
    const std::lock_guard hold(device.lock());
    METAROCE_ASSIGN_OR_RETURN(qp->slot, device.engine().Open(qp->options));
  }
  METAROCE_ASSIGN_OR_RETURN(auto tag, internal::TagState::Create(qp, 0, cq, options));
  return QueuePair(std::move(tag));
}

absl::StatusOr<SharedReceiveQueue> ProtectionDomain::CreateSharedReceiveQueue(
    const SharedReceiveQueueOptions& options) {
  if (options.depth == 0 || options.depth > kMaxSharedDepth) {
    return absl::InvalidArgumentError(
        absl::StrFormat("a shared receive queue's depth is %d; it must be from 1 to %d",
                        options.depth, kMaxSharedDepth));
  }
  return SharedReceiveQueue(internal::Handle(
      std::make_shared<internal::SharedReceiveQueueState>(*state_.shared(), options.depth)));
}

}  // namespace metaroce
