#include "metaroce/queue_pair.h"

#include <mutex>
#include <string>
#include <utility>

#include <type_traits>
#include "base/status.h"
#include "lib/config/profiles.h"
#include "lib/core/states.h"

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

// Calls an accessor of the connection under its shard's lock. In a forked child or a callback the
// result is empty.
template <typename Accessor>
auto Inspect(const internal::TagState& tag, Accessor accessor) {
  using Value = std::decay_t<std::invoke_result_t<Accessor, const Connection&>>;
  if (!tag.device->usable()) return Value();
  const std::lock_guard hold(tag.shard.lock());
  return (tag.connection().*accessor)();
}

// Connects a QP. `call` is Engine::Connect or Engine::Discover.
template <typename Call, typename Peer>
absl::Status Join(internal::QueuePairState& qp, std::span<const Endpoint> hosts,
                  std::optional<uint8_t> dscp, Call call, const Peer& peer) {
  METAROCE_RETURN_IF_ERROR(qp.device->CheckUsable());
  internal::Shard& shard = qp.shard;
  std::string matched = qp.named_profile ? "" : ChooseProfile(qp.device->config(), hosts);

  const std::lock_guard hold(shard.lock());
  internal::QueuePairState::Choices choices = {std::move(matched), dscp, qp.choices.adjustment};
  METAROCE_ASSIGN_OR_RETURN(const TransportConfig config, qp.Settings(choices));
  absl::Status status = (shard.engine().*call)(shard.driver().Now(), *qp.slot, peer, config);
  if (status.ok()) qp.choices = std::move(choices);
  shard.FinishCall(true);
  return status;
}

}  // namespace

Address QueuePair::address() const { return Inspect(state(), &Connection::address); }

uint32_t QueuePair::number() const { return Inspect(state(), &Connection::number); }

uint32_t QueuePair::mtu() const { return Inspect(state(), &Connection::mtu); }

std::string QueuePair::profile() const {
  if (!state().device->usable()) return {};
  const std::lock_guard hold(state().shard.lock());
  return state().qp->named_profile.value_or(state().qp->choices.matched_profile);
}

// Computed on demand, to save memory in each QP. It cannot fail, since each change checked it.
TransportConfig QueuePair::config() const {
  if (!state().device->usable()) return {};
  const internal::QueuePairState& qp = *state().qp;
  const std::lock_guard hold(qp.shard.lock());
  return *qp.Settings(qp.choices);
}

Counters QueuePair::counters() const { return Inspect(state(), &Connection::counters); }

SendState QueuePair::send_state() const { return Inspect(state(), &Connection::send_state); }

absl::Status QueuePair::Connect(const Address& peer) {
  return Join(*state().qp, peer.planes, std::nullopt, &transport::Engine::Connect, peer);
}

absl::Status QueuePair::Discover(const Contact& peer) {
  std::vector<Endpoint> hosts;
  hosts.reserve(peer.paths.size());
  for (const Contact::Path& path : peer.paths) hosts.push_back({path.host});
  return Join(*state().qp, hosts, peer.dscp, &transport::Engine::Discover, peer);
}

absl::Status QueuePair::Adjust(const Adjustment& adjustment) {
  METAROCE_RETURN_IF_ERROR(state().device->CheckUsable());
  internal::QueuePairState& qp = *state().qp;
  const std::lock_guard hold(qp.shard.lock());
  internal::QueuePairState::Choices choices = qp.choices;
  const auto take = [&](auto member) {
    if (adjustment.*member) choices.adjustment.*member = adjustment.*member;
  };
  take(&Adjustment::ack_timeout);
  take(&Adjustment::retry_count);
  take(&Adjustment::brnr_timeout);
  take(&Adjustment::brnr_backoff);
  take(&Adjustment::max_reads);
  METAROCE_ASSIGN_OR_RETURN(const TransportConfig config, qp.Settings(choices));
  qp.choices = std::move(choices);
  return state().Change([&](Connection& connection) {
    connection.Adjust(config, adjustment.remote_access);
    return absl::OkStatus();
  });
}

absl::StatusOr<Tag> QueuePair::CreateTag(uint8_t number, CompletionQueue& cq,
                                         const QueuePairOptions& options) {
  if (options.transport || options.profile || options.number) {
    return absl::InvalidArgumentError(
        "a tag shares its queue pair's transport settings and profile, and its number");
  }
  internal::DeviceState& device = *state().device;
  METAROCE_RETURN_IF_ERROR(device.CheckUsable());
  METAROCE_ASSIGN_OR_RETURN(internal::TagQueues queues,
                            internal::TagQueues::From(device, cq, options));
  {
    const std::lock_guard hold(device.shards().lock());
    queues.AddUser(state().shard);
  }
  METAROCE_ASSIGN_OR_RETURN(
      auto tag, internal::TagState::Create(state().qp, number, std::move(queues), options));
  return Tag(std::move(tag));
}

void QueuePair::Abort() {
  if (!state().device->usable()) return;
  state().SendWhatWasPosted();
  const std::lock_guard hold(state().shard.lock());
  Flush(state(), "the queue pair was aborted");
  state().shard.FinishCall(true);
}

// The old connection lingers under its old number, like that of any QP that is destroyed.
absl::Status QueuePair::Reset() {
  METAROCE_RETURN_IF_ERROR(state().device->CheckUsable());
  internal::Shard& shard = state().shard;
  internal::QueuePairState& qp = *state().qp;
  state().SendWhatWasPosted();
  const std::lock_guard hold(shard.lock());
  METAROCE_ASSIGN_OR_RETURN(transport::QueuePairSlot* const fresh, shard.engine().Open(qp.options));
  Flush(state(), "the queue pair was reset");
  // The old connection may outlast the tags' queues, so it must stop using them.
  state()
      .Change([&](Connection& connection) {
        for (const auto& [number, options] : qp.tags) connection.CloseTag(number);
        return absl::OkStatus();
      })
      .IgnoreError();
  shard.engine().Close(shard.driver().Now(), *std::exchange(qp.slot, fresh));
  qp.choices = {};
  shard.FinishCall(true);
  return state().Change([&](Connection& connection) {
    absl::Status status;
    for (const auto& [number, options] : qp.tags) status.Update(connection.AddTag(number, options));
    return status;
  });
}

}  // namespace metaroce
