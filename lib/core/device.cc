#include "metaroce/device.h"

#include <mutex>
#include <utility>

#include "base/status.h"
#include "lib/core/device_access.h"
#include "lib/core/states.h"

namespace metaroce {
namespace {

Time StepOnce(internal::DeviceState& device) {
  if (!device.usable()) return kNever;
  const std::lock_guard hold(device.lock());
  device.Poll([] { return false; });
  return device.driver().deadline();
}

absl::Status SetDrained(internal::DeviceState& device, size_t plane, bool drained) {
  METAROCE_RETURN_IF_ERROR(device.CheckUsable());
  const std::lock_guard hold(device.lock());
  absl::Status status = device.engine().SetDrained(device.driver().Now(), plane, drained);
  device.FinishCall(true);
  return status;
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

void Device::HandOver() {
  if (!state_->usable()) return;
  const std::lock_guard hold(state_->lock());
  state_->HandOver();
}

std::optional<AsyncEvent> Device::PollEvent() {
  if (!state_->usable()) return std::nullopt;
  const std::lock_guard hold(state_->lock());
  transport::EventQueue& events = state_->engine().events();
  std::optional<AsyncEvent> event = events.Pop();
  state_->event_fd().SetReadable(!events.empty());
  return event;
}

absl::StatusOr<int> Device::EventFd() {
  METAROCE_RETURN_IF_ERROR(state_->CheckUsable());
  const std::lock_guard hold(state_->lock());
  absl::StatusOr<int> fd = state_->event_fd().Open();
  state_->event_fd().SetReadable(!state_->engine().events().empty());
  return fd;
}

absl::Status Device::Drain(size_t plane) { return SetDrained(*state_.shared(), plane, true); }

absl::Status Device::Restore(size_t plane) { return SetDrained(*state_.shared(), plane, false); }

std::vector<PlaneState> Device::plane_states() const {
  if (!state_->usable()) return {};
  const std::lock_guard hold(state_->lock());
  const transport::LocalPorts& ports = state_->engine().ports();
  std::vector<PlaneState> states;
  for (size_t plane = 0; plane < ports.count(); ++plane) {
    const transport::PortSet port = transport::PortBit(plane);
    states.push_back({(ports.up() & port) != 0, (ports.drained() & port) != 0, ports.Gbps(port)});
  }
  return states;
}

ControllerCounters Device::controller_counters() const {
  if (!state_->usable()) return {};
  const std::lock_guard hold(state_->lock());
  return state_->engine().controller_counters();
}

const Config& Device::config() const { return state_->config(); }

std::vector<std::string> Device::planes() const {
  if (!state_->usable()) return {};
  const std::lock_guard hold(state_->lock());
  const Provider& provider = state_->driver().provider();
  std::vector<std::string> names;
  for (const Endpoint& endpoint : provider.info().planes)
    names.push_back(provider.Describe(endpoint));
  return names;
}

std::vector<Endpoint> Device::endpoints() const {
  if (!state_->usable()) return {};
  const std::lock_guard hold(state_->lock());
  return state_->driver().provider().info().planes;
}

uint32_t Device::max_mtu() const { return state_->engine().max_mtu(); }

Counters Device::counters() const {
  if (!state_->usable()) return {};
  const std::lock_guard hold(state_->lock());
  Counters counters = state_->engine().counters();
  state_->driver().provider().AddCounters(counters);
  return counters;
}

std::function<Time()> internal::WeakProgress(const Device& device) {
  return [weak = std::weak_ptr(device.state_.shared())] {
    const std::shared_ptr<DeviceState> state = weak.lock();
    return state == nullptr ? kNever : StepOnce(*state);
  };
}

}  // namespace metaroce
