// The security associations of one shard. Each is a range of nonces for one direction, on all
// planes. As in PSP, the receiver chose it, so only this shard takes a packet that was sent to it.

#ifndef METAROCE_PROVIDERS_WRAPPERS_PSP_PEERS_H_
#define METAROCE_PROVIDERS_WRAPPERS_PSP_PEERS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "metaroce/provider.h"
#include "providers/wrappers/psp/handshake.h"
#include "providers/wrappers/psp/nonces.h"
#include "providers/wrappers/psp/replay_window.h"

namespace metaroce::psp {

// How many packets may still come under an association after the first under a later one. With
// ReplayWindow::kSize, it bounds how far a packet can be overtaken.
inline constexpr uint64_t kMostOvertaking = 8192;

struct Outbound {
  KeyedRange nonces;
  uint32_t key_id = 0;
  uint64_t order = 0;  // Among all associations of this shard.
  uint64_t next = 0;
};

// A shard at the other end.
struct Peer : std::enable_shared_from_this<Peer> {
  std::vector<Host> hosts;
  std::optional<Outbound> outbound;
  std::vector<NonceRange::Id> inbound;                 // Oldest first.
  std::array<uint64_t, kMaxPlanes> last_request = {};  // From each of its planes.
  uint64_t sent = 0;
  uint64_t received = 0;
  Time heard_at = {};
};

struct Inbound {
  // What a request offered. Only the first packet under our grant shows that it was no replay.
  struct Offer {
    NonceRange range;
    const crypto::MasterKey* key;
    Route route;  // To the requester.
  };

  bool is_ending() const { return last_time != kNever; }

  KeyedRange nonces;
  Peer* peer = nullptr;
  uint64_t order = 0;
  std::optional<Offer> offer = {};
  // Once a later one is in use, it ends at this value of Peer::received, or at this time.
  uint64_t last_count = UINT64_MAX;
  Time last_time = kNever;
  ReplayWindow window = {};
};

class Peers {
 public:
  // The sender of that message, which is added if it is new.
  Peer& SenderOf(Time now, const Handshake& message);

  // Null if we never chose that range, or it has ended.
  Inbound* Find(Time now, NonceRange::Id id) {
    const auto found = inbound_.find(id);
    if (found == inbound_.end()) return nullptr;
    Inbound& inbound = found->second;
    return inbound.peer->received < inbound.last_count && now < inbound.last_time ? &inbound
                                                                                  : nullptr;
  }
  // The peer's associations that no later one has replaced, oldest first.
  std::vector<Inbound*> InboundOf(const Peer& peer);

  Inbound& AddInbound(Peer& peer, KeyedRange nonces);
  // The caller makes sure that it is given no range twice.
  void SetOutbound(Peer& peer, const NonceRange& range, const crypto::MasterKey& key);
  // Call for the first packet under an association.
  void EndEarlier(Time now, const Inbound& inbound);

  // Forgets what has ended, and the peers that have long been silent.
  void Sweep(Time now);

  uint64_t outbound_count() const { return outbound_count_; }

 private:
  absl::flat_hash_map<uint64_t, std::shared_ptr<Peer>> peers_;
  absl::node_hash_map<NonceRange::Id, Inbound> inbound_;
  uint64_t order_ = 0;
  uint64_t outbound_count_ = 0;
};

}  // namespace metaroce::psp

#endif  // METAROCE_PROVIDERS_WRAPPERS_PSP_PEERS_H_
