#include "metaroce/queue_pair.h"

#include <mutex>
#include <string>
#include <utility>

#include "base/status.h"
#include "lib/api/states.h"
#include "lib/settings/profiles.h"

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

std::string QueuePair::profile() const {
  const std::lock_guard hold(state().device->lock());
  return state().qp->named_profile.value_or(state().qp->matched_profile);
}

// Worked out on demand, so that no QP holds a further copy. Connect() has seen it succeed.
TransportConfig QueuePair::config() const {
  const internal::QueuePairState& qp = *state().qp;
  const std::lock_guard hold(qp.device->lock());
  return *WithProfile(qp.device->config(), qp.matched_profile, qp.options.config);
}

Counters QueuePair::counters() const {
  const std::lock_guard hold(state().device->lock());
  return state().connection().counters();
}

SendState QueuePair::send_state() const {
  const std::lock_guard hold(state().device->lock());
  const transport::Sender* sender = state().connection().sender();
  return sender != nullptr ? sender->state() : SendState();
}

absl::Status QueuePair::Connect(const Address& peer) {
  internal::DeviceState& device = *state().device;
  internal::QueuePairState& qp = *state().qp;
  std::string matched = qp.named_profile ? "" : ChooseProfile(device.config(), peer.planes);
  METAROCE_ASSIGN_OR_RETURN(const TransportConfig config,
                            WithProfile(device.config(), matched, qp.options.config));
  const std::lock_guard hold(device.lock());
  absl::Status status = device.engine().Connect(device.driver().Now(), *qp.slot, peer, config);
  if (status.ok()) qp.matched_profile = std::move(matched);
  device.FinishCall(true);
  return status;
}

absl::StatusOr<Tag> QueuePair::CreateTag(uint8_t number, CompletionQueue& cq,
                                         const QueuePairOptions& options) {
  if (options.transport || options.profile) {
    return absl::InvalidArgumentError(
        "a tag shares its queue pair's transport settings and profile");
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
  qp.matched_profile.clear();
  device.FinishCall(true);
  return state().Change([&](Connection& connection) {
    absl::Status status;
    for (const auto& [number, options] : qp.tags) status.Update(connection.AddTag(number, options));
    return status;
  });
}

}  // namespace metaroce
