// What stands behind each public handle. Each state holds a share in those that it needs.

#ifndef METAROCE_LIB_CORE_STATES_H_
#define METAROCE_LIB_CORE_STATES_H_

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "lib/core/device_state.h"
#include "lib/core/ready_fd.h"
#include "metaroce/queue_pair.h"
#include "transport/engine.h"
#include "transport/message/completion_ring.h"

namespace metaroce::internal {

// For states that do something when they go, and so must not be copied.
struct DeviceObject {
  explicit DeviceObject(std::shared_ptr<DeviceState> owner) : device(std::move(owner)) {}
  DeviceObject(const DeviceObject&) = delete;
  DeviceObject& operator=(const DeviceObject&) = delete;
  ~DeviceObject() = default;

  const std::shared_ptr<DeviceState> device;
};

// Makes a DeviceObject, which is left as it is if its last handle goes where the device is not
// usable.
template <typename State, typename... Arguments>
std::shared_ptr<State> MakeState(Arguments&&... arguments) {
  return {new State(std::forward<Arguments>(arguments)...),
          [](State* state) { state->device->usable() ? delete state : Abandon(state); }};
}

struct DomainState : DeviceObject {
  using DeviceObject::DeviceObject;

  uint32_t id = 0;
};

struct RegionState : DeviceObject {
  using DeviceObject::DeviceObject;
  ~RegionState() {
    const std::lock_guard hold(device->lock());
    device->engine().Deregister(key);
  }

  uint32_t key = 0;
  std::unique_ptr<RegionWatch> watch;  // May be null.
};

struct CompletionQueueState : DeviceObject {
  CompletionQueueState(std::shared_ptr<DeviceState> owner, const CompletionQueueOptions& options)
      : DeviceObject(std::move(owner)), ring(options, [this] {
          if (sleepers > 0) ready.notify_all();
          fd.SetReadable(true);
        }) {}

  static absl::Status CheckCapacity(uint32_t capacity, size_t waiting);

  transport::CompletionRing ring;
  std::condition_variable_any ready;
  int sleepers = 0;
  ReadyFd fd;
};

struct SharedReceiveQueueState : DeviceObject {
  SharedReceiveQueueState(const DomainState& owner, const SharedReceiveQueueOptions& options)
      : DeviceObject(owner.device),
        domain(owner.id),
        receives(device->engine().regions(), device->engine().events(), domain, options.depth,
                 options.id) {}

  uint32_t domain;
  transport::SharedReceives receives;
};

// The connection that a QP's tags share. Reset() puts a new one in its place.
struct QueuePairState : DeviceObject {
  // What has been decided since it was made or reset.
  struct Choices {
    std::string matched_profile;  // If none is named.
    std::optional<uint8_t> dscp;
    Adjustment adjustment;
  };
  QueuePairState(std::shared_ptr<DeviceState> owner, transport::ConnectionOptions its_options,
                 std::optional<std::string> its_profile)
      : DeviceObject(std::move(owner)),
        options(std::move(its_options)),
        named_profile(std::move(its_profile)) {}
  ~QueuePairState();

  // Its own, under a profile's, under the adjustments.
  absl::StatusOr<TransportConfig> Settings(const Choices& with) const;

  const transport::ConnectionOptions options;  // With the named profile's settings in them.
  const std::optional<std::string> named_profile;
  Choices choices;
  transport::QueuePairSlot* slot = nullptr;
  std::map<uint8_t, transport::TagOptions> tags;  // Those that have a handle.
};

struct TagState : DeviceObject {
  static absl::StatusOr<Handle<TagState>> Create(const std::shared_ptr<QueuePairState>& qp,
                                                 uint8_t number, CompletionQueue& cq,
                                                 const QueuePairOptions& options);
  using DeviceObject::DeviceObject;
  ~TagState();

  // Call without the lock, before requests are flushed. A NIC sends at the post, so some programs
  // post a last message and leave, while ours may wait for company or for the peer's hello.
  void SendWhatWasPosted() const;
  // Runs call(connection). It needs the lock.
  template <typename Call>
  absl::Status Change(Call call) {
    return device->engine().Change(*qp->slot, call);
  }
  const transport::Connection& connection() const { return qp->slot->connection(); }

  std::shared_ptr<CompletionQueueState> send_cq;
  std::shared_ptr<CompletionQueueState> receive_cq;
  std::shared_ptr<SharedReceiveQueueState> shared_receives;
  std::shared_ptr<QueuePairState> qp;  // Once the tag is part of it.
  uint8_t number = 0;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_STATES_H_
