#include "providers/wrappers/psp/peers.h"

#include <chrono>
#include <utility>

namespace metaroce::psp {
namespace {

constexpr Duration kLongestOvertaking = std::chrono::seconds(2);
// The first is far shorter, so that we do not send under what the peer has forgotten.
constexpr Duration kStopSendingAfter = std::chrono::minutes(1);
constexpr Duration kForgetPeerAfter = std::chrono::minutes(3);

}  // namespace

Peer& Peers::SenderOf(Time now, const Handshake& message) {
  std::shared_ptr<Peer>& peer = peers_[message.shard];
  if (peer == nullptr) {
    peer = std::make_shared<Peer>();
    peer->hosts = message.hosts;
    peer->heard_at = now;
  }
  return *peer;
}

std::vector<Inbound*> Peers::InboundOf(const Peer& peer) {
  std::vector<Inbound*> all;
  for (const NonceRange::Id id : peer.inbound) {
    if (Inbound& inbound = inbound_.at(id); !inbound.is_ending()) all.push_back(&inbound);
  }
  return all;
}

Inbound& Peers::AddInbound(Peer& peer, KeyedRange nonces) {
  const NonceRange::Id id = nonces.range.id();
  peer.inbound.push_back(id);
  return inbound_[id] = {std::move(nonces), &peer, ++order_};
}

void Peers::SetOutbound(Peer& peer, const NonceRange& range, const crypto::MasterKey& key) {
  peer.outbound = {{range, crypto::AesGcm::Make(key.ForSpi(range.spi))}, key.id(), ++order_};
  ++outbound_count_;
}

void Peers::EndEarlier(Time now, const Inbound& inbound) {
  for (Inbound* const other : InboundOf(*inbound.peer)) {
    if (other->order >= inbound.order) break;
    other->last_count = inbound.peer->received + kMostOvertaking;
    other->last_time = now + kLongestOvertaking;
  }
}

void Peers::Sweep(Time now) {
  for (auto next = peers_.begin(); next != peers_.end();) {
    const auto entry = next++;
    Peer& peer = *entry->second;
    if (now - peer.heard_at > kStopSendingAfter) peer.outbound.reset();
    const bool forget = now - peer.heard_at > kForgetPeerAfter;
    std::erase_if(peer.inbound, [&](NonceRange::Id id) {
      return (forget || Find(now, id) == nullptr) && inbound_.erase(id) > 0;
    });
    if (forget) peers_.erase(entry);
  }
}

}  // namespace metaroce::psp
