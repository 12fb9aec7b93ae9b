#include "metaroce/protection_domain.h"

#include <mutex>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "lib/config/profiles.h"
#include "lib/core/states.h"
#include "metaroce/settings.h"

namespace metaroce {
namespace {

// Whether the unmap watcher's thread may start. Not in a simulation, nor in a program that has
// turned off both the progress thread and the stat thread, and so expects none.
bool MayStartThread(internal::DeviceState& device) {
  const Config& config = device.config();
  return device.has_real_clock() && (config.progress == Progress::kAutomatic || config.stat);
}

}  // namespace

using transport::CheckRemoteAddress;

absl::StatusOr<MemoryRegion> ProtectionDomain::Register(void* data, size_t size, Access access) {
  return RegisterAt(data, size, access, reinterpret_cast<uintptr_t>(data));
}

absl::StatusOr<MemoryRegion> ProtectionDomain::RegisterAt(void* data, size_t size, Access access,
                                                          uint64_t remote_address) {
  return AddRegion(data, size, access, remote_address, /*watched=*/true);
}

absl::StatusOr<MemoryRegion> ProtectionDomain::RegisterUnwatched(void* data, size_t size,
                                                                 Access access) {
  return AddRegion(data, size, access, reinterpret_cast<uintptr_t>(data), /*watched=*/false);
}

absl::StatusOr<MemoryRegion> ProtectionDomain::AddRegion(void* data, size_t size, Access access,
                                                         uint64_t remote_address, bool watched) {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  const auto start = reinterpret_cast<uintptr_t>(data);
  const uint64_t shift = remote_address - start;
  if ((data == nullptr && size > 0) || start + size < start) {
    return absl::InvalidArgumentError(
        absl::StrFormat("cannot register %d bytes at %#x: that is not memory", size, start));
  }
  METAROCE_RETURN_IF_ERROR(CheckRemoteAddress(data, size, access, remote_address));
  auto region = internal::MakeState<internal::RegionState>(state_->device);
  auto* const bytes = static_cast<std::byte*>(data);
  internal::DeviceState& device = *state_->device;
  if (watched && MayStartThread(device)) {
    region->watch = device.shards().first().memory().Watch(bytes, size);
  }
  const transport::LostPages* const lost = region->watch ? &region->watch->lost() : nullptr;
  region->entry =
      &device.regions().Add({bytes, size, access, state_->id, shift, lost}, device.random());
  const LocalBuffer whole = {bytes, size, region->entry->key};
  return MemoryRegion(internal::Handle(std::move(region)), whole, remote_address);
}

absl::StatusOr<MemoryRegion> ProtectionDomain::Register(const void* data, size_t size) {
  return Register(const_cast<void*>(data), size, Access::kLocalRead);
}

absl::Status ProtectionDomain::Reregister(MemoryRegion& region, Access access) {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  if (region.state_->device != state_->device) {
    return absl::InvalidArgumentError("the region is of another device");
  }
  METAROCE_RETURN_IF_ERROR(
      CheckRemoteAddress(region.buffer_.data, region.buffer_.size, access, region.remote_address_));
  if (region.has_windows()) return absl::FailedPreconditionError("a window is bound to the region");
  state_->device->regions().Change(*region.state_->entry, state_->id, access);
  return absl::OkStatus();
}

bool MemoryRegion::has_windows() const {
  if (!state_->device->usable()) return false;
  bool any = false;
  state_->device->regions().WithWindows(
      [&](transport::WindowTable& windows) { any = windows.AnyBoundTo(buffer_.key); });
  return any;
}

absl::StatusOr<MemoryWindow> ProtectionDomain::CreateWindow(WindowType type) {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  auto window = internal::MakeState<internal::WindowState>(*state_.shared(), type);
  const uint32_t key = window->key;
  return MemoryWindow(internal::Handle(std::move(window)), key);
}

absl::StatusOr<QueuePair> ProtectionDomain::CreateQueuePair(CompletionQueue& cq,
                                                            const QueuePairOptions& options) {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  if (options.transport) METAROCE_RETURN_IF_ERROR(Validate(*options.transport));
  internal::DeviceState& device = *state_->device;
  METAROCE_ASSIGN_OR_RETURN(TransportConfig config,
                            WithProfile(device.config(), options.profile.value_or(""),
                                        options.transport.value_or(device.config().transport)));
  METAROCE_ASSIGN_OR_RETURN(internal::TagQueues queues,
                            internal::TagQueues::From(device, cq, options));
  internal::Shard& shard = queues.Place(options.number);

  const auto qp = internal::MakeState<internal::QueuePairState>(
      state_->device, shard,
      transport::ConnectionOptions{std::move(config), state_->id, options.first_sent},
      options.profile);
  {
    const std::lock_guard hold(shard.lock());
    METAROCE_ASSIGN_OR_RETURN(qp->slot, shard.engine().Open(qp->options, options.number));
  }
  METAROCE_ASSIGN_OR_RETURN(auto tag,
                            internal::TagState::Create(qp, 0, std::move(queues), options));
  return QueuePair(std::move(tag));
}

absl::StatusOr<DatagramQueuePair> ProtectionDomain::CreateDatagramQueuePair(
    CompletionQueue& cq, const QueuePairOptions& options) {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  if (options.transport) METAROCE_RETURN_IF_ERROR(Validate(*options.transport));
  internal::DeviceState& device = *state_->device;
  METAROCE_ASSIGN_OR_RETURN(const internal::TagQueues queues,
                            internal::TagQueues::From(device, cq, options));
  auto qp = internal::MakeState<internal::DatagramQueuePairState>(
      state_->device, queues.Place(options.number), queues);
  const std::lock_guard hold(qp->shard.lock());
  METAROCE_ASSIGN_OR_RETURN(qp->qp, qp->shard.engine().OpenDatagramQp(
                                        {options.transport.value_or(device.config().transport),
                                         state_->id, queues.ForEngine(options)},
                                        options.number));
  return DatagramQueuePair(internal::Handle(std::move(qp)));
}

absl::StatusOr<SharedReceiveQueue> ProtectionDomain::CreateSharedReceiveQueue(
    const SharedReceiveQueueOptions& options) {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  METAROCE_RETURN_IF_ERROR(internal::SharedReceiveQueueState::CheckDepth(options.depth, 0));
  return SharedReceiveQueue(internal::Handle(
      internal::MakeState<internal::SharedReceiveQueueState>(*state_.shared(), options)));
}

}  // namespace metaroce
