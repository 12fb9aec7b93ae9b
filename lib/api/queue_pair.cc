#include "metaroce/queue_pair.h"

#include <mutex>

#include "base/status.h"
#include "lib/api/states.h"

namespace metaroce {
namespace {

using transport::Connection;

void Flush(internal::TagState& tag, const char* why) {
  tag.Change([&](Connection& connection) {
       connection.Abort({CompletionStatus::kFlushed, why});
       return absl::OkStatus();
     })
      .IgnoreError();
}

}  // namespace

Address QueuePair::address() const {
  const std::lock_guard hold(state().device->lock());
  return state().connection().address();
}

uint32_t QueuePair::number() const {
  const std::lock_guard hold(state().device->lock());
  return state().connection().number();
}

uint32_t QueuePair::mtu() const {
  const std::lock_guard hold(state().device->lock());
  return state().connection().mtu();
}

Counters QueuePair::counters() const {
  const std::lock_guard hold(state().device->lock());
  return state().connection().counters();
}

absl::Status QueuePair::Connect(const Address& peer) {
  internal::DeviceState& device = *state().device;
  const std::lock_guard hold(device.lock());
  absl::Status status = device.engine().Connect(device.driver().Now(), *state().qp->slot, peer);
  device.FinishCall(true);
  return status;
}

absl::StatusOr<Tag> QueuePair::CreateTag(uint8_t number, CompletionQueue& cq,
                                         const QueuePairOptions& options) {
  if (options.transport) {
    return absl::InvalidArgumentError("a tag shares its queue pair's transport settings");
  }
  METAROCE_ASSIGN_OR_RETURN(auto tag, internal::TagState::Create(state().qp, number, cq, options));
  return Tag(std::move(tag));
}

void QueuePair::Abort() {
  const std::lock_guard hold(state().device->lock());
  Flush(state(), "the queue pair was aborted");
  state().device->FinishCall(true);
}

// The old connection lingers under its old number, like that of any QP that is destroyed.
absl::Status QueuePair::Reset() {
  internal::DeviceState& device = *state().device;
  internal::QueuePairState& qp = *state().qp;
  const std::lock_guard hold(device.lock());
  METAROCE_ASSIGN_OR_RETURN(transport::QueuePairSlot* const fresh,
                            device.engine().Open(qp.options));
  Flush(state(), "the queue pair was reset");
  device.engine().Close(device.driver().Now(), *std::exchange(qp.slot, fresh));
  device.FinishCall(true);
  return state().Change([&](Connection& connection) {
    absl::Status status;
    for (const auto& [number, options] : qp.tags) status.Update(connection.AddTag(number, options));
    return status;
  });
}

}  // namespace metaroce
