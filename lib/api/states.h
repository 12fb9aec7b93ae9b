// What stands behind each public handle. Each state holds a share in those that it needs.

#ifndef METAROCE_LIB_API_STATES_H_
#define METAROCE_LIB_API_STATES_H_

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "lib/api/device_state.h"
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
};

struct CompletionQueueState : DeviceObject {
  CompletionQueueState(std::shared_ptr<DeviceState> owner, size_t capacity)
      : DeviceObject(std::move(owner)), ring(capacity, [this] {
          if (sleepers > 0) ready.notify_all();
        }) {}

  transport::CompletionRing ring;
  std::condition_variable_any ready;
  int sleepers = 0;
};

struct QueuePairState : DeviceObject {
  using DeviceObject::DeviceObject;
  ~QueuePairState() {
    if (slot == nullptr) return;
    const std::lock_guard hold(device->lock());
    device->engine().Close(device->driver().Now(), *slot);
    device->FinishCall(true);
  }

  transport::QueuePairSlot* slot = nullptr;
  std::shared_ptr<CompletionQueueState> send_cq;
  std::shared_ptr<CompletionQueueState> receive_cq;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_API_STATES_H_
