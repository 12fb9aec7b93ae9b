#ifndef METAROCE_TRANSPORT_QP_HANDSHAKE_H_
#define METAROCE_TRANSPORT_QP_HANDSHAKE_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "transport/message/tag_set.h"
#include "transport/qp/advertiser.h"
#include "transport/qp/connection_context.h"
#include "transport/qp/discovery.h"
#include "transport/qp/mtu_agreement.h"
#include "transport/qp/stray_filter.h"
#include "transport/wire/codec.h"

namespace metaroce::transport {

// What may come between connecting and a connection's first data, in order: Discovery finds the
// peer's connection, MtuAgreement fits the MTU to the path, and StrayFilter keeps out the packets
// of an earlier connection. Each exists only where it is needed.
//
// Any call that is not const may change holds_data() and has_final_mtu().
class Handshake {
 public:
  // `random` chooses the first challenge.
  Handshake(ConnectionContext& context, const TagSet& tags, const Advertiser& advertiser,
            uint32_t random, bool reuses_number)
      : context_(context),
        tags_(tags),
        advertiser_(advertiser),
        first_challenge_(random),
        reuses_number_(reuses_number) {}

  // The context has a new peer; and then that peer's PathMtu.
  void OnJoined(Time now);
  void OnAttached(Time now);
  void OnPathChecked();
  // Call after the first OnJoined(), unless the peer's Address is known.
  void Discover(const Contact& peer, const Wiring& wiring);
  void Stop();

  bool holds_data() const { return discovery_ != nullptr || agreement_ != nullptr; }
  bool has_final_mtu() const { return agreement_ == nullptr; }
  // Null once it has ended.
  const Discovery* discovery() const { return discovery_.get(); }
  bool DataAwaitsDiscovery() const { return discovery_ != nullptr && tags_.HasPacket(true); }
  // Call when that has become true.
  void OnFirstPost() { discovery_->OnFirstPost(); }
  // Whether the first data waits for an answer that should arrive at any moment.
  bool AboutToSend() const;
  // Data no longer waits for a check of the path.
  void SkipCheck();

  // If this is true, ask Admits() about each packet of the connection.
  bool filters() const { return holds_data() || strays_ != nullptr; }
  bool Admits(Time now, const wire::Pdu& pdu, const Route& from);
  // For a packet that has our wire number, from a peer that we have not joined.
  void OnKnownByPeer();
  // For a hello to our QP number, from the peer's. It calls join() for a new connection of the
  // peer's, and returns false if the hello is for none of ours.
  bool HandleHello(Time now, const wire::Hello& hello, const Route& from,
                   absl::FunctionRef<void(const PeerTopology&)> join);
  // For a hello that is `about_mtu`. It calls lower() if the MTU must change.
  void HandleMtuHello(const wire::BaseHeader& base, const wire::Hello& hello, const Route& from,
                      absl::FunctionRef<void(uint32_t mtu)> lower);

  Time deadline() const { return holds_data() ? DeadlineWhileHolding() : kNever; }
  // Returns a failure if it is time to give up.
  std::optional<Failure> HandleTimer(Time now);

 private:
  Time DeadlineWhileHolding() const;
  bool AdmitsData(Time now, const wire::DataPacket& packet, const Route& from);
  void EndDiscovery();

  ConnectionContext& context_;
  const TagSet& tags_;
  const Advertiser& advertiser_;
  std::unique_ptr<Discovery> discovery_;
  std::unique_ptr<MtuAgreement> agreement_;
  std::unique_ptr<StrayFilter> strays_;
  uint32_t first_challenge_;
  bool reuses_number_;
  bool peer_is_final_ = true;  // Whether discovery can no longer join another connection.
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_HANDSHAKE_H_
