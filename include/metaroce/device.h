// The objects of the API are move-only handles. Each keeps alive what it depends on, so they may be
// destroyed in any order, and any thread may call any of them. A handle that was moved from may
// only be destroyed or assigned to.
//
// They belong to the process that made them. In a forked child their calls give FailedPrecondition,
// or an empty value, and destroying them does nothing; the child may open devices of its own.

#ifndef METAROCE_DEVICE_H_
#define METAROCE_DEVICE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "metaroce/completion_queue.h"
#include "metaroce/config.h"
#include "metaroce/congestion.h"
#include "metaroce/counters.h"
#include "metaroce/event.h"
#include "metaroce/handle.h"
#include "metaroce/protection_domain.h"
#include "metaroce/provider.h"
#include "metaroce/time.h"

namespace metaroce {

class Device;

namespace internal {
// Device::Progress() that does not keep the device alive. It returns kNever once that has gone.
std::function<Time()> WeakProgress(const Device& device);
}  // namespace internal

// The dependencies that a program can give a device. A simulation replaces the first three.
struct Environment {
  // In place of the one that Config::provider names. Config::faults applies to it too.
  std::unique_ptr<Provider> provider = {};
  // In place of the steady clock. A device with its own clock needs Progress::kManual.
  std::function<Time()> clock = {};
  // In place of the system's randomness. It makes keys predictable, so it is only for tests.
  std::optional<uint64_t> seed = {};
  // Further values for TransportConfig::congestion_control.
  std::map<std::string, ControllerFactory> controllers = {};
  // Gets each event as it happens, in place of PollEvent(). It runs on whichever thread is driving
  // a shard, so it must be brief, and must not call the device or its objects. No two callbacks of
  // a device run at the same time.
  std::function<void(const AsyncEvent&)> on_event = {};
};

// One of a device's ports (§7.5.5).
struct PlaneState {
  bool up = true;
  bool drained = false;
  double gbps = 0;  // 0 if unknown.
};

// A MetaRoCE endpoint on up to 16 planes. It divides its queue pairs among shards, each of which
// does the work of one core. docs/threads.md says which shard has what, and who drives it.
class Device {
 public:
  static absl::StatusOr<Device> Open(const Config& config = {}, Environment environment = {});

  ProtectionDomain CreateProtectionDomain();
  absl::StatusOr<CompletionQueue> CreateCompletionQueue(const CompletionQueueOptions& options = {});

  // Receives, runs timers and sends on every shard, without blocking. Returns when it next needs a
  // call if nothing arrives or is posted. Only Progress::kManual needs it.
  Time Progress();
  // Says that the calling thread has stopped polling, so that the shards' threads take over at
  // once. Call it before sleeping on anything but this library.
  void HandOver();

  // The oldest event not yet taken. It does not drive the device.
  std::optional<AsyncEvent> PollEvent();
  // A descriptor that is readable while there is an event. The device owns it.
  absl::StatusOr<int> EventFd();

  // Moves traffic off a plane for maintenance (§7.5.1): we stop sending there, and our acks ask
  // the peers to. What still arrives is accepted. The last plane in service cannot be drained.
  absl::Status Drain(size_t plane);
  absl::Status Restore(size_t plane);
  std::vector<PlaneState> plane_states() const;

  const Config& config() const;
  // How many shards it may make: Config::threads, or fewer if the provider allows no more.
  uint32_t max_shards() const;
  // Where its first shard listens on each plane, as text: "10.0.0.2:2766".
  std::vector<std::string> planes() const;
  // The same as Endpoints.
  std::vector<Endpoint> endpoints() const;
  // The largest `mtu` that all its planes carry. It is a power of two, unlike QueuePair::mtu().
  uint32_t max_mtu() const;
  // These two are the sums of all its shards.
  Counters counters() const;
  ControllerCounters controller_counters() const;

 private:
  friend std::function<Time()> internal::WeakProgress(const Device& device);

  explicit Device(internal::Handle<internal::DeviceState> state) : state_(std::move(state)) {}

  internal::Handle<internal::DeviceState> state_;
};

}  // namespace metaroce

#endif  // METAROCE_DEVICE_H_
