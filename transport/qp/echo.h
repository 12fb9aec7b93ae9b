#ifndef METAROCE_TRANSPORT_QP_ECHO_H_
#define METAROCE_TRANSPORT_QP_ECHO_H_

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "transport/qp/connection_context.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

// Echo requests and responses (§8.7.1). Three parts of a connection send requests, and the echo ID
// says whose a response is:
//
//   0                  Keepalive: is the peer there?
//   1 to 0x7eff        Pinger: the program's pings
//   0x7f00 + pair      Router: does this port pair work?
//   0x8000 | MSN       Keepalive: will this read or atomic be answered?
inline constexpr uint16_t kKeepaliveEcho = 0;
inline constexpr uint16_t kPairEcho = 0x7f00;
inline constexpr uint16_t kResponseEcho = 0x8000;

// A request with this payload asks about the tag's send queue, and not its responder. To another
// implementation it is an ordinary ping of the tag.
inline constexpr std::array kAboutRequests = {std::byte{'s'}, std::byte{'e'}, std::byte{'n'},
                                              std::byte{'d'}};
// At least what an echo adds to its payload, and less than a data packet may add to its own.
inline constexpr size_t kEchoOverhead = 32;

// A payload of zeros, no longer than a data packet.
std::span<const std::byte> EchoPadding(size_t bytes);
// One that makes an echo as long as the longest data packet at that MTU.
std::span<const std::byte> FullSizePadding(uint32_t mtu);
// Each request gets new entropy.
void SendEcho(ConnectionContext& context, Time now, uint16_t id, uint8_t tag, PortPair pair,
              std::span<const std::byte> payload);

// The ID of the port pair, if this request or response tests one.
std::optional<uint32_t> ProbedPair(const wire::ControlPacket& echo);
bool AsksAboutRequests(const wire::ControlPacket& echo);
// Whether it is an echo request, and small enough to send back.
bool CanEcho(const wire::ControlPacket& packet, const ProviderInfo& info);
// The answer to an echo request, on behalf of a QP in the state that `error` says.
wire::ControlPacket EchoResponse(const wire::ControlPacket& request, wire::EchoError error,
                                 const TransportConfig& config, const LocalPorts& ports);

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_ECHO_H_
