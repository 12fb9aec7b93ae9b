#ifndef METAROCE_TRANSPORT_QP_PROBER_H_
#define METAROCE_TRANSPORT_QP_PROBER_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "metaroce/request.h"
#include "transport/message/failure.h"
#include "transport/message/tag_set.h"
#include "transport/qp/connection_context.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

// Sends the echo requests of one connection (§8.7.1), and draws conclusions from what comes back.
//
// A flow's timer notices a dead peer only while a packet is in flight. A side that waits for a
// receive, or for the response to a read that was acknowledged, has none. So with `keepalive`, and
// always while a response is awaited, a silent peer is pinged until it answers or the QP times out.
//
// Nor can a NAK follow an ack: it would be discarded as stale. So when a response is overdue, a
// ping asks about its tag, and an error in the answer fails the request. Likewise when a half-sent
// message sits on receives of a shared queue, which other tags need.
class Prober {
 public:
  Prober(ConnectionContext& context, TagSet& tags, Time now);

  absl::Status Ping(Time now, uint8_t tag, const PingOptions& options);

  // Tests a port pair for the sender, who gets the answer. Its entropy is chosen here.
  void ProbePair(Time now, uint32_t pair, const Route& route, bool full_size);

  // Any packet from the peer's QP but an echo.
  void OnHeard(Time now) {
    last_heard_ = now;
    ever_heard_ = true;
  }
  bool HeardSince(Time time) const { return ever_heard_ && last_heard_ >= time; }
  // Call after a request has gone out or come in.
  void StartTicking(Time now) {
    if (NeedsTicks()) next_tick_ = std::min(next_tick_, now + period_);
  }

  Time deadline() const { return std::min(next_tick_, pings_due_); }
  // These two return a failure if the peer is gone. `idle` says that no packet is in flight.
  std::optional<Failure> HandleEchoResponse(Time now, const wire::ControlPacket& echo, bool idle);
  std::optional<Failure> HandleTimers(Time now);

  void FlushPings(const Failure& failure);

 private:
  struct PendingPing {
    PingOptions options;
    Time sent;
    uint16_t echo_id;
    uint8_t tag;
  };

  bool NeedsTicks() const {
    return tags_.AwaitsPeer() ||
           (context_.config.request_timeout > Duration::zero() && tags_.HasRequests());
  }
  std::optional<Failure> Tick(Time now);
  Route RouteOn(PortPair pair) const {
    return {.peer = context_.peer_planes[pair.remote], .plane = pair.local};
  }
  void SendEcho(Time now, uint16_t id, uint8_t tag, Route route,
                std::span<const std::byte> payload);
  void Probe(Time now, uint16_t id, uint8_t tag, std::span<const std::byte> payload = {});
  void FinishPing(Time now, const wire::ControlPacket& echo);
  void ExpirePings(Time now);
  void Complete(const PendingPing& ping, Duration round_trip,
                const std::optional<Failure>& failure);

  ConnectionContext& context_;
  TagSet& tags_;
  Duration period_;
  Time next_tick_;
  Time last_heard_;
  bool ever_heard_ = false;
  bool called_unknown_ = false;  // The peer's device answers that it has no such QP.
  // Counted tick by tick, so that a pause of our own is not taken for the peer's.
  Duration unanswered_for_ = Duration::zero();
  Time last_probe_ = {};
  uint32_t echoes_ = 0;
  std::vector<PendingPing> pings_;
  Time pings_due_ = kNever;
};

// The port pair, if this is the answer to a ProbePair().
std::optional<uint32_t> ProbedPair(const wire::ControlPacket& echo);
// Whether its payload asks about the tag's send queue, where a ping usually means the other side.
bool AsksAboutRequests(const wire::ControlPacket& echo);
// Whether it is an echo request, and of a size that we can send back.
bool CanEcho(const wire::ControlPacket& packet, const ProviderInfo& info);
// The answer to an echo request, on behalf of a QP in the state that `error` says.
wire::ControlPacket EchoResponse(const wire::ControlPacket& request, wire::EchoError error,
                                 const TransportConfig& config, const LocalPorts& ports);

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_PROBER_H_
