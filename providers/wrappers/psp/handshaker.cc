#include "providers/wrappers/psp/handshaker.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace metaroce::psp {
namespace {

constexpr Duration kFirstWait = std::chrono::milliseconds(4);
constexpr uint32_t kMostDoublings = 6;
// A peer that has long been silent may have restarted, and the next packet may be long in coming.
constexpr Duration kCheckAtOnceAfter = std::chrono::seconds(1);
// A peer that we hear may yet have forgotten our association, after an outage in one direction.
constexpr Duration kCheckAnywayAfter = std::chrono::seconds(10);
constexpr Duration kForgetDestinationAfter = std::chrono::minutes(3);

// To the transport, what is dropped here is lost on the way.
constexpr Duration kLongestHold = std::chrono::seconds(1);
constexpr size_t kMostHeldForOne = 1024;
constexpr size_t kMostHeldBytes = size_t{16} << 20;

}  // namespace

Handshaker::Handshaker(const crypto::Keys& keys, Peers& peers, Sealer& sealer,
                       std::vector<Endpoint> planes, uint64_t lifetime)
    : keys_(keys), peers_(peers), sealer_(sealer), planes_(std::move(planes)), lifetime_(lifetime) {
  for (const crypto::MasterKey& key : keys_) {
    NonceSource nonces(key);
    KeyedRange for_handshakes = nonces.Take();
    sources_.push_back({std::move(nonces), std::move(for_handshakes)});
  }
}

// ---- Packets

void Handshaker::Send(Time now, std::span<const Datagram> datagrams) {
  if (datagrams[0].route.plane >= planes_.size()) {
    drops_ += datagrams.size();
    return;
  }
  Destination& to = DestinationOf(datagrams[0].route);
  to.route = datagrams.back().route;
  to.used_at = now;
  for (const Datagram& datagram : datagrams) {
    if (to.held.empty() && CanSend(to.peer.get())) [[likely]] {
      SendPdu(now, *to.peer, datagram.bytes, datagram.route);
    } else {
      Hold(now, to, datagram);
    }
  }
  if (to.held.empty() && CanSend(to.peer.get())) return CheckAssociation(now, to);
  if (now >= to.next_request) Request(now, to);
  deadline_ = std::min(deadline_, to.next_request);
}

Handshaker::Destination& Handshaker::DestinationOf(const Route& route) {
  if (latest_ == nullptr || latest_->route.plane != route.plane ||
      latest_->route.peer != route.peer) {
    const auto [entry, is_new] =
        destinations_.try_emplace({route.plane, route.peer.host, route.peer.port});
    latest_ = &entry->second;
    if (is_new) latest_->route = route;
  }
  return *latest_;
}

bool Handshaker::CanSend(const Peer* peer) const {
  return peer != nullptr && peer->outbound && peer->outbound->next < lifetime_;
}

void Handshaker::SendPdu(Time now, Peer& peer, std::span<const std::byte> pdu, const Route& route) {
  sealer_.Add(now, peer.outbound->nonces, peer.outbound->next, PspContent::kPdu, pdu, route);
  ++peer.sent;
  ++sent_;
}

void Handshaker::Hold(Time now, Destination& to, const Datagram& datagram) {
  if (to.held.size() == kMostHeldForOne || held_bytes_ > kMostHeldBytes) {
    ++drops_;
    return;
  }
  if (to.held.empty() && std::ranges::count(waiting_, &to) == 0) waiting_.push_back(&to);
  to.held.push_back({{datagram.bytes.begin(), datagram.bytes.end()}, datagram.route, now, sent_});
  held_bytes_ += datagram.bytes.size();
}

void Handshaker::DropHeld(Destination& to, size_t count) {
  for (const Held& held : std::span(to.held).first(count)) held_bytes_ -= held.bytes.size();
  to.held.erase(to.held.begin(), to.held.begin() + static_cast<ptrdiff_t>(count));
  if (to.held.empty()) to.held.shrink_to_fit();
}

// Sends what was held, under new numbers. So it must drop what the peer's window would have refused
// as overtaken, on other planes.
void Handshaker::Attach(Time now, Destination& to, Peer& peer) {
  to.peer = peer.shared_from_this();
  to.used_at = to.granted_at = now;
  to.requests = 0;
  to.next_request = now + kFirstWait;
  if (!CanSend(&peer)) return;
  for (const Held& held : to.held) {
    const bool overtaken = std::min(sent_ - held.sent_before, peer.sent) > kMostOvertaking;
    if (overtaken || now - held.since > kLongestHold || !CanSend(&peer)) {
      ++drops_;
    } else {
      SendPdu(now, peer, held.bytes, held.route);
    }
  }
  DropHeld(to, to.held.size());
}

// ---- Asking

void Handshaker::CheckAssociation(Time now, Destination& to) {
  const Peer& peer = *to.peer;
  const bool answered = std::exchange(to.received_seen, peer.received) != peer.received;
  const bool at_once = now > peer.heard_at + kCheckAtOnceAfter && now >= to.next_request;
  if (!at_once && answered && !NeedsRenewal(peer) && now < to.granted_at + kCheckAnywayAfter) {
    to.requests = 0;
    to.next_request = now + kFirstWait;
  } else if (!at_once && now >= to.next_request && to.requests == 0) {
    // The packet before this one may have been an ack, which nothing answers.
    to.requests = 1;
    to.next_request = now + kFirstWait;
  } else if (now >= to.next_request) {
    Request(now, to);
  }
}

// It asks under each key, since the peer may have only one of them.
void Handshaker::Request(Time now, Destination& to) {
  const bool checks = CanSend(to.peer.get()) && !NeedsRenewal(*to.peer);
  // Until a check has gone unanswered, the key that has worked is enough.
  const bool knows_key = checks && to.requests <= 1;
  for (size_t key = 0; key < keys_.size(); ++key) {
    if (knows_key && keys_[key].id() != to.peer->outbound->key_id) continue;
    KeyedRange& offer = to.offers[key];
    if (offer.range.empty()) {
      offer = sources_[key].nonces.Take();
      offers_[offer.range.id()] = &to;
    }
    SendHandshake(now, key,
                  {.type = Handshake::Type::kRequest,
                   .number = ++requests_,
                   .offer = offer.range,
                   .in_use = checks ? to.peer->outbound->nonces.range : NonceRange()},
                  to.route);
  }
  to.next_request = now + kFirstWait * (1 << std::min(to.requests++, kMostDoublings));
}

void Handshaker::HandleTimer(Time now) {
  deadline_ = kNever;
  std::erase_if(waiting_, [&](Destination* to) {
    const auto is_old = [&](const Held& held) { return now - held.since > kLongestHold; };
    const size_t old = std::ranges::find_if_not(to->held, is_old) - to->held.begin();
    drops_ += old;
    DropHeld(*to, old);
    if (to->held.empty()) return true;
    if (now >= to->next_request) {
      // That one path may be dead.
      ++to->route.entropy;
      Request(now, *to);
    }
    deadline_ = std::min(deadline_, to->next_request);
    return false;
  });
}

void Handshaker::SendHandshake(Time now, size_t key, Handshake message, Route route) {
  message.plane = route.plane;
  message.port = planes_[route.plane].port;
  message.shard = shard_;
  message.newest_key = keys_.front().id();
  for (const Endpoint& plane : planes_) message.hosts.push_back(plane.host);
  Source& source = sources_[key];
  if (source.next_handshake == lifetime_) {
    source.for_handshakes = source.nonces.Take();
    source.next_handshake = 0;
  }
  route.traffic_class &= ~kEcnMask;
  sealer_.Add(now, source.for_handshakes, source.next_handshake, PspContent::kHandshake,
              Encode(message), route);
}

// ---- The peer's messages

bool Handshaker::Handle(Time now, const Handshake& message, const crypto::MasterKey& key,
                        const Route& from) {
  const size_t index = &key - keys_.data();
  if (message.type == Handshake::Type::kGrant) {
    TakeGrant(now, message, index);
    return true;
  }
  // It has asked under that key too, and whoever drops that request must not get us to use another.
  if (message.newest_key != key.id() && crypto::FindKey(keys_, message.newest_key) != nullptr) {
    return true;
  }
  Peer& peer = peers_.SenderOf(now, message);
  if (message.number <= peer.last_request[message.plane]) return false;
  peer.last_request[message.plane] = message.number;
  // The source address is not authenticated, and the message's is.
  const Route back = {message.listener(), from.entropy, from.plane, from.traffic_class};
  Grant(now, message, peer, index, back);
  if (!CanSend(&peer) || NeedsRenewal(peer)) return true;
  // The request may be a recording of a process that had that port before.
  Destination& to = DestinationOf(back);
  if (to.peer == nullptr || to.peer->heard_at < peer.heard_at) Attach(now, to, peer);
  return true;
}

void Handshaker::Grant(Time now, const Handshake& request, Peer& peer, size_t key,
                       const Route& back) {
  Handshake grant = {.type = Handshake::Type::kGrant,
                     .number = request.number,
                     .answered = request.offer,
                     .in_use = request.in_use};
  const Inbound* const in_use = peers_.Find(now, request.in_use.id());
  if (in_use == nullptr || in_use->peer != &peer || in_use->is_ending()) {
    // A request that is sent again gets the same range.
    for (const Inbound* const inbound : peers_.InboundOf(peer)) {
      if (inbound->offer && inbound->offer->range == request.offer) {
        grant.offer = inbound->nonces.range;
      }
    }
    if (grant.offer.empty()) {
      Inbound& inbound = peers_.AddInbound(peer, sources_[key].nonces.Take());
      inbound.offer = {request.offer, &keys_[key], back};
      grant.offer = inbound.nonces.range;
    }
  }
  SendHandshake(now, key, std::move(grant), back);
}

// A grant that comes too late is most often the answer to a request that we sent twice.
void Handshaker::TakeGrant(Time now, const Handshake& grant, size_t key) {
  const auto offered = offers_.find(grant.answered.id());
  if (offered == offers_.end()) return;
  Destination& to = *offered->second;
  if (to.offers[key].range != grant.answered || grant.number <= to.last_settled) return;
  // Someone may have passed a copy of the request to another shard.
  if (grant.port != to.route.peer.port ||
      std::ranges::count(grant.hosts, to.route.peer.host) == 0) {
    return;
  }
  to.last_settled = requests_;

  Peer& peer = peers_.SenderOf(now, grant);
  peer.heard_at = now;
  if (!grant.offer.empty() &&
      (!peer.outbound || NeedsRenewal(peer) || peer.outbound->nonces.range == grant.in_use)) {
    offers_.erase(offered);
    peers_.AddInbound(peer, std::exchange(to.offers[key], {}));
    peers_.SetOutbound(peer, grant.offer, keys_[key]);
  }
  Attach(now, to, peer);
}

void Handshaker::Confirm(Time now, Inbound& inbound) {
  Peer& peer = *inbound.peer;
  peers_.EndEarlier(now, inbound);
  if (!inbound.offer) return;
  // If ours is the later, both ends asked at once. If not, the peer may have forgotten it.
  if (!peer.outbound || peer.outbound->order < inbound.order) {
    peers_.SetOutbound(peer, inbound.offer->range, *inbound.offer->key);
  }
  // It may have asked on several planes, and taken one grant.
  for (const Inbound* const other : peers_.InboundOf(peer)) {
    if (other->offer) Attach(now, DestinationOf(other->offer->route), peer);
  }
  inbound.offer.reset();
}

// ---- Housekeeping

void Handshaker::Sweep(Time now) {
  HandleTimer(now);
  latest_ = nullptr;
  for (auto next = destinations_.begin(); next != destinations_.end();) {
    const auto entry = next++;
    if (now - entry->second.used_at <= kForgetDestinationAfter) continue;
    for (const KeyedRange& offer : entry->second.offers) offers_.erase(offer.range.id());
    destinations_.erase(entry);
  }
}

bool Handshaker::HasMet(uint8_t plane, const Endpoint& peer) const {
  const auto found = destinations_.find({plane, peer.host, peer.port});
  return found != destinations_.end() && found->second.peer != nullptr;
}

}  // namespace metaroce::psp
