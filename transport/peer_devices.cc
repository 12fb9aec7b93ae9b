#include "transport/peer_devices.h"

#include <algorithm>

namespace metaroce::transport {

std::shared_ptr<PeerDevice> PeerDevices::Of(const ConnectionContext& context) {
  const PeerIdentity identity = {context.peer_planes[0].host, context.peer_planes[0].port,
                                 context.peer_device};
  std::weak_ptr<PeerDevice>& known = by_identity_[identity];
  if (std::shared_ptr<PeerDevice> peer = known.lock()) return peer;

  // Keys start at random, so that an answer to an earlier device at our address matches none.
  const uint32_t key = 2 * (static_cast<uint32_t>(engine_.id) + made_++);
  std::shared_ptr<PeerDevice> peer(
      new PeerDevice(context, key, engine_.sending_shards(identity), checks_),
      [this, identity, key](const PeerDevice* unused) {
        by_identity_.erase(identity);
        by_key_.erase(key);
        longest_former_rtt_ = std::max(longest_former_rtt_, unused->watch.round_trip());
        delete unused;
      });
  known = peer;
  by_key_[key] = peer.get();
  // Find out at once which paths reach the peer, while its process is sure to be alive.
  if (context.peer_device != 0 && engine_.info.reports_closed_ports) Wake(*peer);
  return peer;
}

const PeerDevice* PeerDevices::HandleAnswer(Time now, const wire::Hello& answer) {
  const uint32_t key = PeerWatch::KeyOf(answer);
  const auto found = by_key_.find(key - key % 2);
  if (found == by_key_.end()) return nullptr;
  PeerDevice& peer = *found->second;
  if (key % 2 == 0) {
    peer.watch.OnAnswer(now, answer);
    return nullptr;
  }
  const bool ended = peer.path_mtu.OnAnswer(now, answer);
  checks_.FireBy(peer.check_timer, peer.path_mtu.deadline());
  return ended ? &peer : nullptr;
}

void PeerDevices::HandleCheckTimers(Time now, absl::FunctionRef<void(const PeerDevice&)> checked) {
  while (PeerDevice* const peer = checks_.PopDue(now)) {
    if (peer->path_mtu.HandleTimer(now)) checked(*peer);
    checks_.FireBy(peer->check_timer, peer->path_mtu.deadline());
  }
}

void PeerDevices::Survey(Time now, Time driven_at) {
  for (size_t left = by_key_.size(); left > 0 && !engine_.replies.half_full(); --left) {
    auto next = by_key_.upper_bound(last_surveyed_);
    if (next == by_key_.end()) next = by_key_.begin();
    last_surveyed_ = next->first;
    next->second->watch.Survey(now, driven_at);
  }
}

Duration PeerDevices::LongestRoundTrip() const {
  Duration longest = longest_former_rtt_;
  for (const auto& [key, peer] : by_key_) longest = std::max(longest, peer->watch.round_trip());
  return longest;
}

void PeerDevices::HandleReplaced(PeerDevice& peer, const Route& from, bool had_answered) {
  peer.watch.OnReplaced(from, had_answered);
  Wake(peer);
}

void PeerDevices::HandleClosedPorts(std::span<const Endpoint> listeners) {
  for (const Endpoint& listener : listeners) {
    for (const auto& [key, peer] : by_key_) {
      if (!peer->is_new) peer->watch.OnClosed(listener);
    }
  }
}

void PeerDevices::HandleTimers(Time now, absl::FunctionRef<void(const PeerDevice&, Time)> ended) {
  while (PeerDevice* const peer = timers_.PopDue(now)) {
    const bool may_learn = engine_.info.reports_closed_ports || peer->watch.seems_closed();
    peer->ticking = std::exchange(peer->is_new, false) || (peer->watchers > 0 && may_learn);
    if (!peer->ticking) continue;
    timers_.FireBy(peer->timer, peer->watch.Tick(now));
    if (const std::optional<Time> since = peer->watch.TakeEnd()) ended(*peer, *since);
  }
}

}  // namespace metaroce::transport
