#include "metaroce/queue_pair.h"

#include <mutex>

#include "lib/api/states.h"

namespace metaroce {
namespace {

absl::Status Post(internal::QueuePairState& qp, uint8_t tag,
                  const transport::WorkRequest& request) {
  internal::DeviceState& device = *qp.device;
  const std::lock_guard hold(device.lock());
  absl::Status status = device.engine().Post(*qp.slot, tag, request);
  // After an error the promised next post may never come.
  const bool wait = status.ok() && (request.options.more || qp.slot->connection().ShouldGather());
  device.FinishCall(!wait);
  return status;
}

}  // namespace

absl::Status Tag::Write(const LocalBuffer& from, const RemoteBuffer& to,
                        const RequestOptions& options) {
  return Post(state(), tag_, {Operation::kWrite, from, to, options});
}

absl::Status Tag::Send(const LocalBuffer& from, const RequestOptions& options) {
  return Post(state(), tag_, {Operation::kSend, from, {}, options});
}

absl::Status Tag::Receive(const LocalBuffer& into, const ReceiveOptions& options) {
  internal::DeviceState& device = *state().device;
  const std::lock_guard hold(device.lock());
  absl::Status status = device.engine().PostReceive(*state().slot, tag_, into, options);
  if (device.engine().HasReplies()) device.FinishCall(true);
  return status;
}

absl::Status Tag::error() const {
  const std::lock_guard hold(state().device->lock());
  return state().slot->connection().error(tag_);
}

Address QueuePair::address() const {
  const std::lock_guard hold(state().device->lock());
  return state().slot->connection().address();
}

uint32_t QueuePair::number() const { return state().slot->connection().number(); }

uint32_t QueuePair::mtu() const {
  const std::lock_guard hold(state().device->lock());
  return state().slot->connection().mtu();
}

absl::Status QueuePair::Connect(const Address& peer) {
  internal::DeviceState& device = *state().device;
  const std::lock_guard hold(device.lock());
  absl::Status status = device.engine().Connect(device.driver().Now(), *state().slot, peer);
  device.FinishCall(true);
  return status;
}

}  // namespace metaroce
