#ifndef METAROCE_TRANSPORT_QP_KEEPALIVE_H_
#define METAROCE_TRANSPORT_QP_KEEPALIVE_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

#include "transport/message/tag_set.h"
#include "transport/qp/connection_context.h"

namespace metaroce::transport {

// Detects a failed peer, or a failed tag of the peer's, when no packet is in flight to time out, as
// when we only wait for a receive or for the response to an acknowledged read.
//
// One timer ticks, many times within the QP's timeout. With the setting `keepalive`, and always
// while a response is awaited, a silent peer is pinged at each tick until it answers or the QP
// times out. The tick also applies `request_timeout`.
//
// A peer cannot NAK a packet that it has acknowledged: the NAK would be discarded as stale. So when
// a response is overdue, a ping asks about its tag, and an error in the answer fails the request.
// The same is done for a half-sent message that has taken receives of a shared queue.
class Keepalive {
 public:
  Keepalive(ConnectionContext& context, TagSet& tags, Time now);

  // Call for any packet from the peer's QP other than an echo.
  void OnHeard(Time now) {
    last_heard_ = now;
    ever_heard_ = true;
  }
  bool HeardSince(Time time) const { return ever_heard_ && last_heard_ >= time; }
  // Call after a request has been sent or received.
  void StartTicking(Time now) {
    if (NeedsTicks()) next_tick_ = std::min(next_tick_, now + period_);
  }

  Time deadline() const { return next_tick_; }
  // These two return a failure if the peer is gone. `idle` says that no packet is in flight.
  std::optional<Failure> HandleEchoResponse(Time now, const wire::ControlPacket& echo, bool idle);
  std::optional<Failure> HandleTimer(Time now, Duration least_timeout) {
    return now >= next_tick_ ? Tick(now, least_timeout) : std::nullopt;
  }

 private:
  bool NeedsTicks() const {
    return tags_.AwaitsPeer() ||
           (context_.config.request_timeout > Duration::zero() && tags_.HasRequests());
  }
  std::optional<Failure> Tick(Time now, Duration least_timeout);
  void Probe(Time now, uint16_t id, uint8_t tag, std::span<const std::byte> payload = {});

  ConnectionContext& context_;
  TagSet& tags_;
  Duration period_;
  Time next_tick_;
  Time last_heard_;
  bool ever_heard_ = false;
  bool qp_unknown_ = false;  // The peer's device last answered that it has no such QP.
  // Added up tick by tick, so that a pause of our own does not count against the peer.
  Duration unanswered_for_ = Duration::zero();
  Time last_probe_ = {};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_KEEPALIVE_H_
