// The state behind each public handle. Each keeps alive the states that it depends on.

#ifndef METAROCE_LIB_CORE_STATES_H_
#define METAROCE_LIB_CORE_STATES_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "lib/core/device_state.h"
#include "lib/core/queue_place.h"
#include "lib/core/ready_fd.h"
#include "metaroce/queue_pair.h"
#include "transport/engine.h"
#include "transport/message/completion_ring.h"

namespace metaroce::internal {

// The base of all these states. They cannot be copied, since their destructors have effects.
struct DeviceObject {
  explicit DeviceObject(std::shared_ptr<DeviceState> owner) : device(std::move(owner)) {}
  DeviceObject(const DeviceObject&) = delete;
  DeviceObject& operator=(const DeviceObject&) = delete;
  ~DeviceObject() = default;

  const std::shared_ptr<DeviceState> device;
};

// Makes a DeviceObject, which is leaked if its last handle is destroyed where the device is not
// usable, as in a forked child or a callback. Its BeforeLeak(), if it has one, then runs in place
// of its destructor.
template <typename State, typename... Arguments>
std::shared_ptr<State> MakeState(Arguments&&... arguments) {
  return {new State(std::forward<Arguments>(arguments)...), [](State* state) {
            if (state->device->usable()) return delete state;
            if constexpr (requires { state->BeforeLeak(); }) state->BeforeLeak();
            Abandon(state);
          }};
}

struct DomainState : DeviceObject {
  using DeviceObject::DeviceObject;

  uint32_t id = 0;
};

struct RegionState : DeviceObject {
  using DeviceObject::DeviceObject;
  ~RegionState() {
    if (entry != nullptr) device->regions().Remove(*entry);
  }

  // The program may free the memory next, while other shards are still at work.
  void BeforeLeak() {
    if (entry != nullptr && !device->inherited()) device->regions().RemoveFromInside(*entry);
  }

  Regions::Entry* entry = nullptr;
  std::unique_ptr<RegionWatch> watch;  // May be null.
};

struct WindowState : DeviceObject {
  WindowState(const DomainState& owner, WindowType type)
      : DeviceObject(owner.device),
        key(device->regions().AddWindow(owner.id, type, device->random())) {}
  ~WindowState() { device->regions().RemoveWindow(key); }

  const uint32_t key;
};

struct CompletionQueueState : DeviceObject {
  CompletionQueueState(std::shared_ptr<DeviceState> owner, const CompletionQueueOptions& options);

  static absl::Status CheckCapacity(uint32_t capacity, size_t waiting);

  QueuePlace place{device->shards().first()};
  transport::CompletionRing ring;
  bool polls_on = false;
  std::condition_variable_any ready;
  std::atomic<int> sleepers = 0;
  ReadyFd fd;  // Guarded like `ring`.
};

struct SharedReceiveQueueState : DeviceObject {
  SharedReceiveQueueState(const DomainState& owner, const SharedReceiveQueueOptions& options)
      : DeviceObject(owner.device), receives(owner.id, options.depth, options.id) {}

  static absl::Status CheckDepth(uint32_t depth, size_t waiting);

  QueuePlace place{device->shards().first()};
  transport::SharedReceives receives;
};

// The queues that one tag uses.
struct TagQueues {
  // Checks their depths, and that they are of that device.
  static absl::StatusOr<TagQueues> From(const DeviceState& device, CompletionQueue& cq,
                                        const QueuePairOptions& options);

  // Chooses the shard of a new QP that uses them, and has that number if one is given.
  Shard& Place(std::optional<uint32_t> number) const;
  // These two need the lock of Shards.
  Shard& ChooseShard(std::optional<uint32_t> number) const;
  void AddUser(Shard& user) const;

  transport::TagOptions ForEngine(const QueuePairOptions& options) const;

  std::shared_ptr<CompletionQueueState> send_cq;
  std::shared_ptr<CompletionQueueState> receive_cq;
  std::shared_ptr<SharedReceiveQueueState> shared_receives;  // May be null.
};

// The connection that a QP's tags share. Reset() puts a new one in its place.
struct QueuePairState : DeviceObject {
  // What has been decided since it was made or reset.
  struct Choices {
    std::string matched_profile;  // If none is named.
    std::optional<uint8_t> dscp;
    Adjustment adjustment;
  };
  QueuePairState(std::shared_ptr<DeviceState> owner, Shard& its_shard,
                 transport::ConnectionOptions its_options, std::optional<std::string> its_profile)
      : DeviceObject(std::move(owner)),
        shard(its_shard),
        options(std::move(its_options)),
        named_profile(std::move(its_profile)) {}
  ~QueuePairState();

  // Its own settings, overridden by its profile's, and those by the adjustments.
  absl::StatusOr<TransportConfig> Settings(const Choices& with) const;

  Shard& shard;                                // Its lock guards the members that change.
  const transport::ConnectionOptions options;  // With the named profile's settings in them.
  const std::optional<std::string> named_profile;
  Choices choices;
  transport::QueuePairSlot* slot = nullptr;
  std::map<uint8_t, transport::TagOptions> tags;  // Those that have a handle.
};

struct TagState : DeviceObject {
  static absl::StatusOr<Handle<TagState>> Create(const std::shared_ptr<QueuePairState>& qp,
                                                 uint8_t number, TagQueues queues,
                                                 const QueuePairOptions& options);
  TagState(const QueuePairState& owner, uint8_t its_number, TagQueues its_queues)
      : DeviceObject(owner.device),
        shard(owner.shard),
        queues(std::move(its_queues)),
        number(its_number) {}
  ~TagState();

  // Call without the lock, before requests are flushed. A NIC sends at the post, so some programs
  // post a last message and leave, while ours may still be gathering a burst or waiting for the
  // peer's hello.
  void SendWhatWasPosted();
  // Runs call(connection). It needs the shard's lock.
  template <typename Call>
  absl::Status Change(Call call) {
    return shard.engine().Change(*qp->slot, call);
  }
  const transport::Connection& connection() const { return qp->slot->connection(); }

  Shard& shard;
  const TagQueues queues;
  std::shared_ptr<QueuePairState> qp;  // Once the tag is part of it.
  const uint8_t number;
};

struct DatagramQueuePairState : DeviceObject {
  DatagramQueuePairState(std::shared_ptr<DeviceState> owner, Shard& its_shard, TagQueues its_queues)
      : DeviceObject(std::move(owner)), shard(its_shard), queues(std::move(its_queues)) {}
  ~DatagramQueuePairState();

  Shard& shard;
  const TagQueues queues;
  transport::DatagramQp* qp = nullptr;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_STATES_H_
