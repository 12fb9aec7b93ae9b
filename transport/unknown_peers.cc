#include "transport/unknown_peers.h"

#include <algorithm>
#include <chrono>

#include "transport/qp/advertiser.h"
#include "transport/qp/echo.h"
#include "transport/qp/nak.h"

namespace metaroce::transport {
namespace {

// Answers are limited by a token bucket: one for each interval, with bursts of this many.
constexpr Duration kAnswerInterval = std::chrono::microseconds(50);
constexpr int kAnswerBurst = 256;

bool MayAnswer(Time now, Time& served_until) {
  if (served_until > now) return false;
  served_until = std::max(served_until, now - kAnswerBurst * kAnswerInterval) + kAnswerInterval;
  return true;
}

}  // namespace

// Data gets an HRNR (§5.2.3, §5.2.6). A ping gets an echo that says the QP is unknown (§8.7).
void UnknownPeers::Answer(Time now, const wire::Pdu& pdu, const Route& from) {
  ++counters_.unknown_qp;
  if (pdu.layout().Has(wire::kMeth)) {
    const wire::DataPacket packet = pdu.AsData();
    if (!packet.meth.ack_request || !MayAnswer(now, served_until_)) return;
    wire::AckPacket nak = NakOf(packet, wire::AckStatus::kHrnr);
    nak.backoff = config_.hrnr_backoff;
    nak.active_ports = engine_.ports.active_set();
    ++counters_.hrnr_sent;
    engine_.replies.Add(nak, RouteBack(packet.base, from));
  } else if (pdu.layout().Has(wire::kControl)) {
    const wire::ControlPacket packet = pdu.AsControl();
    if (!CanEcho(packet, engine_.info) || !MayAnswer(now, served_until_)) return;
    ++counters_.pings_answered;
    engine_.replies.Add(EchoResponse(packet, wire::EchoError::kUnknownQp, config_, engine_.ports),
                        RouteBack(packet.base, from));
  }
}

void UnknownPeers::AnswerHello(Time now, const wire::BaseHeader& base, const wire::Hello& hello,
                               bool gone, const Route& from) {
  if (!IsAskedQp(base.destination_qp)) ++counters_.unknown_qp;
  if (!hello.wants_answer || !MayAnswer(now, hellos_served_until_)) return;
  SendHello(engine_, base.source_qp, base.destination_qp,
            {.gone = gone, .response = hello.challenge}, RouteBack(base, from));
}

Route UnknownPeers::RouteBack(const wire::BaseHeader& base, const Route& from) const {
  return engine_.RouteBack(base, from, config_.ack_dscp);
}

}  // namespace metaroce::transport
