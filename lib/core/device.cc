#include "metaroce/device.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/add_counters.h"
#include "base/status.h"
#include "lib/core/states.h"

namespace metaroce {
namespace {

using internal::Shard;

// One shard's step may give another work, so the deadlines are read afterwards.
Time StepOnce(internal::DeviceState& device) {
  if (!device.usable()) return kNever;
  Time deadline = kNever;
  const bool single = device.shards().all().size() == 1;
  const auto note_deadline = [&](Shard& shard) {
    deadline = std::min(deadline, shard.driver().deadline());
  };
  device.shards().VisitAll([&](Shard& shard) {
    shard.Poll([] { return false; });
    if (single) note_deadline(shard);
  });
  if (!single) device.shards().VisitAll(note_deadline);
  return deadline;
}

absl::Status SetDrained(internal::DeviceState& device, size_t plane, bool drained) {
  METAROCE_RETURN_IF_ERROR(device.CheckUsable());
  METAROCE_RETURN_IF_ERROR(
      device.shards().SetDrained(plane, drained, [](internal::DeviceLock& lock) {
        lock.lock();
        return absl::OkStatus();
      }));
  device.shards().VisitAll([](Shard& shard) { shard.FinishCall(/*transmit=*/true); });
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Device> Device::Open(const Config& config, Environment environment) {
  METAROCE_ASSIGN_OR_RETURN(auto state,
                            internal::DeviceState::Open(config, std::move(environment)));
  return Device(internal::Handle(std::move(state)));
}

ProtectionDomain Device::CreateProtectionDomain() {
  auto domain = internal::MakeState<internal::DomainState>(state_.shared());
  domain->id = state_->NewDomain();
  return ProtectionDomain(internal::Handle(std::move(domain)));
}

absl::StatusOr<CompletionQueue> Device::CreateCompletionQueue(
    const CompletionQueueOptions& options) {
  METAROCE_RETURN_IF_ERROR(state_->CheckUsable());
  METAROCE_RETURN_IF_ERROR(internal::CompletionQueueState::CheckCapacity(options.capacity, 0));
  return CompletionQueue(internal::Handle(
      internal::MakeState<internal::CompletionQueueState>(state_.shared(), options)));
}

Time Device::Progress() { return StepOnce(*state_.shared()); }

// Of several shards, one that another thread has polled since is left to that thread.
void Device::HandOver() {
  if (!state_->usable()) return;
  internal::Shards& shards = state_->shards();
  const auto hand_over = [](Shard& shard) { shard.HandOver(); };
  shards.all().size() > 1 ? shards.VisitPolledByThisThread(0, hand_over)
                          : shards.VisitAll(hand_over);
}

std::optional<AsyncEvent> Device::PollEvent() {
  return state_->usable() ? state_->events().Pop() : std::nullopt;
}

absl::StatusOr<int> Device::EventFd() {
  METAROCE_RETURN_IF_ERROR(state_->CheckUsable());
  return state_->events().OpenFd();
}

absl::Status Device::Drain(size_t plane) { return SetDrained(*state_.shared(), plane, true); }

absl::Status Device::Restore(size_t plane) { return SetDrained(*state_.shared(), plane, false); }

std::vector<PlaneState> Device::plane_states() const {
  if (!state_->usable()) return {};
  Shard& shard = state_->shards().first();
  const std::lock_guard hold(shard.lock());
  const transport::LocalPorts& ports = shard.engine().ports();
  std::vector<PlaneState> states;
  for (size_t plane = 0; plane < ports.count(); ++plane) {
    const transport::PortSet port = transport::PortBit(plane);
    states.push_back({(ports.up() & port) != 0, (ports.drained() & port) != 0, ports.Gbps(port)});
  }
  return states;
}

ControllerCounters Device::controller_counters() const {
  if (!state_->usable()) return {};
  ControllerCounters total = {};
  state_->shards().VisitAll(
      [&](Shard& shard) { AddCounters(shard.engine().controller_counters(), total); });
  return total;
}

uint32_t Device::max_shards() const { return state_->shards().limit(); }

const Config& Device::config() const { return state_->config(); }

std::vector<std::string> Device::planes() const {
  if (!state_->usable()) return {};
  Shard& shard = state_->shards().first();
  const std::lock_guard hold(shard.lock());
  const Provider& provider = shard.driver().provider();
  std::vector<std::string> names;
  for (const Endpoint& endpoint : provider.info().planes)
    names.push_back(provider.Describe(endpoint));
  return names;
}

std::vector<Endpoint> Device::endpoints() const {
  if (!state_->usable()) return {};
  Shard& shard = state_->shards().first();
  const std::lock_guard hold(shard.lock());
  return shard.driver().provider().info().planes;
}

uint32_t Device::max_mtu() const { return state_->shards().first().engine().max_mtu(); }

Counters Device::counters() const {
  if (!state_->usable()) return {};
  Counters total;
  state_->shards().VisitAll([&](Shard& shard) { shard.AddCountersTo(total); });
  total.events_dropped = state_->events().dropped();
  return total;
}

std::function<Time()> internal::WeakProgress(const Device& device) {
  return [weak = std::weak_ptr(device.state_.shared())] {
    const std::shared_ptr<DeviceState> state = weak.lock();
    return state == nullptr ? kNever : StepOnce(*state);
  };
}

}  // namespace metaroce
