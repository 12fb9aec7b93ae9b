#ifndef METAROCE_TRANSPORT_QP_FRAGMENTER_H_
#define METAROCE_TRANSPORT_QP_FRAGMENTER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "metaroce/provider.h"
#include "transport/path/local_ports.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

struct ConnectionContext;

// Keeps a QP whose MTU fills the link working on a path that is narrower, such as a tunnel. The MTU
// cannot change once data has flowed (§2.3.1), so packets go as two fragments (wire/fragment.h).
// Each fits any path that carries the MTU rounded down to a power of two.
//
// ICMP may never arrive, so loss is the only sign. A longer packet that times out, or is resent
// twice in a row, is fragmented and makes its plane suspect. A QP's first loss makes all suspect.
// Data on a suspect plane is accompanied by echoes of full size, at doubling intervals, until one
// is answered. Once one is overdue, all that is too long is fragmented there. So a wide path pays
// nothing until it loses a packet, and then little more than an echo.
class Fragmenter {
 public:
  // For a packet whose payload is above the power of two.
  bool Applies(const wire::DataPacket& packet, const Route& route, bool first_of_burst) {
    const bool stuck =
        packet.meth.retransmission && first_of_burst && OnResend(packet, route.plane);
    if ((suspect_ & PortBit(route.plane)) == 0) return false;
    to_probe_ = route;
    return stuck || (narrow_ & PortBit(route.plane)) != 0;
  }
  // Queues the fragments of `pdu`, whose base header is `base`, among the engine's replies.
  void Send(ConnectionContext& context, const wire::BaseHeader& base,
            std::span<const std::byte> pdu, const Route& route);

  // If this is true after a turn, call Probe(). It sends an echo on the turn's path, if one is due.
  bool may_probe() const { return to_probe_.has_value(); }
  void Probe(ConnectionContext& context, Time now, Duration rtt);
  // Returns whether it was the answer to such an echo.
  bool HandleEchoResponse(const wire::ControlPacket& echo, uint8_t plane);

 private:
  struct Probing {
    uint32_t unanswered = 0;
    Time next = {};
  };

  // Returns whether the packet seems unable to pass.
  bool OnResend(const wire::DataPacket& packet, uint8_t plane);

  PortSet suspect_ = 0;
  PortSet narrow_ = 0;  // Of those.
  PortSet proven_ = 0;  // The planes that have ever answered.
  uint32_t next_number_ = 0;
  std::optional<Route> to_probe_;
  // These two are empty until the first loss.
  std::vector<Probing> planes_;
  std::vector<std::optional<wire::Fsn>> last_resent_;  // By flow.
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_FRAGMENTER_H_
