#ifndef METAROCE_TRANSPORT_QP_ADVERTISER_H_
#define METAROCE_TRANSPORT_QP_ADVERTISER_H_

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "metaroce/address.h"
#include "metaroce/tag.h"
#include "transport/qp/connection_context.h"
#include "transport/wire/hello.h"

namespace metaroce::transport {

// Queues a hello from this engine's device, padded to make a PDU of `least_bytes`.
void SendHello(EngineContext& engine, uint32_t destination_qp, uint32_t source_qp,
               wire::Hello hello, const Route& route, size_t least_bytes = 0);

// A hello for a shard as a whole goes from QP index 1 to index 0, which no real QP has.
inline uint32_t AskedQp(uint32_t any_qp) { return any_qp & 0xff0000; }
inline uint32_t AskingQp(uint8_t instance) { return uint32_t{instance} << 16 | 1; }
inline bool IsAskedQp(uint32_t qp) { return qp == AskedQp(qp); }
inline bool IsAskingQp(uint32_t qp) { return qp == (AskedQp(qp) | 1); }

// As Address::receive_capacity.
uint32_t CapacityInPackets(const EngineContext& engine, uint32_t mtu);

// What a connection tells its peer about itself, in its Address and in its hellos (wire/hello.h).
class Advertiser {
 public:
  Advertiser(ConnectionContext& context, FirstMessage first_sent)
      : context_(context),
        offered_(first_sent),
        sent_(first_sent),
        widest_(context.config.mtu),
        mtu_(widest_) {}

  // The program's choices for tag 0.
  void SetFirstSent(FirstMessage first) { sent_ = first; }
  void SetFirstReceived(FirstMessage first) { expected_ = first; }
  // Call as the QP connects. The MTU that we offer is then the one agreed with that peer.
  void Start(const Address& peer);
  // For discovery, after Start(): offers up to this MTU, whichever connections it later joins.
  void Limit(uint32_t mtu) { mtu_ = std::min(widest_, mtu); }
  // The MTU that both ends arrive at. `settled` is PeerTopology::has_settled_mtu.
  uint32_t MtuWith(const Address& peer, bool settled = false) const;

  Address address() const;
  FirstMessage first_sent() const { return sent_; }

  // Sends the peer a hello. It takes `challenge`, `response` and `wants_answer` from `hello`.
  void Advertise(wire::Hello hello, const Route& route) const;

 private:
  ConnectionContext& context_;
  // What our Address says.
  FirstMessage offered_;
  // What tag 0 will use, if the program has changed it since.
  FirstMessage sent_;
  std::optional<FirstMessage> expected_;
  uint32_t widest_;  // What the setting and the planes allow.
  uint32_t mtu_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_ADVERTISER_H_
