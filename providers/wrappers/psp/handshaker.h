// Finds the association for each destination, and holds packets until there is one.
//
// A request offers a range of nonces for the way back, and its grant gives one for the way there.
// The requester takes one grant for an offer, and the other end uses the offer only once a packet
// has come under its grant. So each range has one sender, whatever is replayed or redirected.
//
// A packet of an unknown association gets no answer. A sender whose packets go unanswered therefore
// asks again, naming the range that it uses, and so learns of a peer that has restarted.

#ifndef METAROCE_PROVIDERS_WRAPPERS_PSP_HANDSHAKER_H_
#define METAROCE_PROVIDERS_WRAPPERS_PSP_HANDSHAKER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "metaroce/provider.h"
#include "providers/wrappers/psp/peers.h"
#include "providers/wrappers/psp/sealer.h"

namespace metaroce::psp {

class Handshaker {
 public:
  // The first three must outlive it. An association carries at most `lifetime` packets, and is
  // replaced from half of that.
  Handshaker(const crypto::Keys& keys, Peers& peers, Sealer& sealer, std::vector<Endpoint> planes,
             uint64_t lifetime);

  // For datagrams with one plane and destination. The caller flushes the sealer after any call.
  void Send(Time now, std::span<const Datagram> datagrams);
  // For an authentic message. Returns false if it is a replay.
  bool Handle(Time now, const Handshake& message, const crypto::MasterKey& key, const Route& from);
  // For the first authentic packet under an association.
  void Confirm(Time now, Inbound& inbound);

  void HandleTimer(Time now);
  Time deadline() const { return deadline_; }
  // Forgets the destinations that are out of use.
  void Sweep(Time now);

  // Whether that destination has shown that it has a key of ours.
  bool HasMet(uint8_t plane, const Endpoint& peer) const;
  bool holds_any() const { return held_bytes_ > 0; }
  uint64_t drops() const { return drops_; }

 private:
  struct Held {
    std::vector<std::byte> bytes;
    Route route;
    Time since;
    uint64_t sent_before;  // The value of `sent_`.
  };
  // A peer's port, as reached from one of our planes.
  struct Destination {
    Route route;
    std::shared_ptr<Peer> peer;
    std::vector<Held> held;
    std::array<KeyedRange, kMaxKeys> offers;
    uint64_t last_settled = 0;   // Grants for requests up to this number come too late.
    uint64_t received_seen = 0;  // Peer::received, at the last Send().
    uint32_t requests = 0;       // Since the last answer.
    Time next_request = {};
    Time granted_at = {};
    Time used_at = {};
  };
  using DestinationId = std::tuple<uint8_t, Host, uint32_t>;
  // What we have for one master key.
  struct Source {
    NonceSource nonces;
    KeyedRange for_handshakes;
    uint64_t next_handshake = 0;
  };

  Destination& DestinationOf(const Route& route);
  bool CanSend(const Peer* peer) const;
  bool NeedsRenewal(const Peer& peer) const { return peer.outbound->next >= lifetime_ / 2; }
  void SendPdu(Time now, Peer& peer, std::span<const std::byte> pdu, const Route& route);
  void Hold(Time now, Destination& to, const Datagram& datagram);
  void DropHeld(Destination& to, size_t count);
  void Attach(Time now, Destination& to, Peer& peer);

  void CheckAssociation(Time now, Destination& to);
  void Request(Time now, Destination& to);
  void Grant(Time now, const Handshake& request, Peer& peer, size_t key, const Route& back);
  void TakeGrant(Time now, const Handshake& grant, size_t key);
  void SendHandshake(Time now, size_t key, Handshake message, Route route);

  const crypto::Keys& keys_;
  Peers& peers_;
  Sealer& sealer_;
  const std::vector<Endpoint> planes_;
  const uint64_t lifetime_;
  const uint64_t shard_ = crypto::SecureRandom<uint64_t>();
  std::vector<Source> sources_;  // In the order of `keys_`.

  absl::node_hash_map<DestinationId, Destination> destinations_;
  Destination* latest_ = nullptr;
  absl::flat_hash_map<NonceRange::Id, Destination*> offers_;
  std::vector<Destination*> waiting_;  // Each that holds packets, and some that no longer do.
  Time deadline_ = kNever;
  size_t held_bytes_ = 0;
  uint64_t requests_ = 0;
  uint64_t sent_ = 0;
  uint64_t drops_ = 0;
};

}  // namespace metaroce::psp

#endif  // METAROCE_PROVIDERS_WRAPPERS_PSP_HANDSHAKER_H_
