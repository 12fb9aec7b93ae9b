#ifndef METAROCE_TRANSPORT_QP_ROUTER_H_
#define METAROCE_TRANSPORT_QP_ROUTER_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "transport/path/paths.h"
#include "transport/path/port_pairs.h"
#include "transport/qp/connection_context.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

// Keeps a connection's outbound flows on port pairs that work (§7.5). It is told what is sent and
// answered, pings the pairs that are suspected, and reports which flows have moved or should.
class Router {
 public:
  Router(ConnectionContext& context, Time now);

  Paths& paths() { return paths_; }
  const Paths& paths() const { return paths_; }
  const PortPairs& pairs() const { return pairs_; }
  // The total rate of our usable ports, or 0 if that is unknown.
  double link_gbps() const { return context_.engine.ports.Gbps(pairs_.usable_ports()); }

  // Call before each turn. A QP takes its base port (§7.5.3) only when it first sends. Otherwise
  // QPs that only receive would advance the counter, and could leave the senders on a few ports.
  void BeginSending() {
    if (!std::exchange(sending_, true)) paths_.AssignFrom(context_.engine.next_base++);
  }
  void OnSent(uint32_t flow, Time now, uint32_t packets) {
    pairs_.watch().OnSent(paths_.PairOf(flow), now, packets);
    if (context_.unproven != 0 && now >= seek_proof_at_) SeekProof(now);
  }

  void OnLoss(uint32_t flow, Time now) { pairs_.watch().OnLoss(paths_.PairOf(flow), now); }
  // The flow has had `count` timeouts (or tail probes, if not `timeouts`) with no answer since that
  // time. This may change its entropy or its port pair (§4.8).
  void OnUnanswered(uint32_t flow, uint32_t count, Time since, Time now, bool timeouts);

  // Call TakeMoves() after each of these.
  void OnAck(Time now, const wire::AckPacket& ack);
  void OnEchoResponse(Time now, const wire::ControlPacket& echo);
  // Makes those remote ports unproven, and returns true, unless that would leave none.
  bool Distrust(Time now, PortSet remotes);
  void Reassess(Time now);
  void HandleTimer(Time now);

  std::optional<Paths::Moves> TakeMoves() { return std::exchange(moves_, std::nullopt); }
  Time deadline() const { return pairs_.watch().deadline(); }

 private:
  Paths::Moves& moves() { return moves_ ? *moves_ : moves_.emplace(); }

  void SeekProof(Time now);
  void Probe(Time now, uint32_t pair, bool full_size);

  ConnectionContext& context_;
  PortPairs pairs_;
  Paths paths_;
  Time connected_at_;
  Time seek_proof_at_ = {};
  uint32_t proofs_sought_ = 0;
  bool sending_ = false;
  std::optional<Paths::Moves> moves_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_ROUTER_H_
