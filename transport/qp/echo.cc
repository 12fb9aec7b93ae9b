#include "transport/qp/echo.h"

#include <algorithm>
#include <utility>

namespace metaroce::transport {

std::span<const std::byte> EchoPadding(size_t bytes) {
  static constexpr std::array<std::byte, wire::kMaxMtu + wire::kMaxOverheadBytes> kZeros = {};
  return std::span(kZeros).first(bytes);
}

std::span<const std::byte> FullSizePadding(uint32_t mtu) {
  return EchoPadding(mtu + wire::kMaxOverheadBytes - kEchoOverhead);
}

void SendEcho(ConnectionContext& context, Time now, uint16_t id, uint8_t tag, PortPair pair,
              std::span<const std::byte> payload) {
  const Route route = context.RouteOn(pair, context.counters.pings_sent);
  const wire::ControlPacket request = {
      context.Header(wire::Opcode::kUnreliableControl, 0),
      {wire::ControlType::kEchoRequest, id, wire::Timestamp(now)},
      {tag, wire::EchoError::kNone, static_cast<uint16_t>(context.config.flows),
       context.engine.ports.active_set()},
      payload};
  ++context.counters.pings_sent;
  context.engine.replies.Add(request, route);
}

std::optional<uint32_t> ProbedPair(const wire::ControlPacket& echo) {
  if ((echo.control.response_id & 0xff00) != kPairEcho) return std::nullopt;
  return echo.control.response_id & 0xff;
}

bool AsksAboutRequests(const wire::ControlPacket& echo) {
  return echo.payload.size() >= kAboutRequests.size() &&
         std::equal(kAboutRequests.begin(), kAboutRequests.end(), echo.payload.begin());
}

bool CanEcho(const wire::ControlPacket& packet, const ProviderInfo& info) {
  // Above any jumbo frame, and low enough to bound what waits to be sent.
  constexpr size_t kLargest = 16 << 10;
  const size_t padded = (packet.payload.size() + 3) / 4 * 4;
  return packet.control.type == wire::ControlType::kEchoRequest &&
         padded + kEchoOverhead <= std::min(info.max_pdu, kLargest);
}

wire::ControlPacket EchoResponse(const wire::ControlPacket& request, wire::EchoError error,
                                 const TransportConfig& config, const LocalPorts& ports) {
  wire::ControlPacket response = request;
  std::swap(response.base.source_qp, response.base.destination_qp);
  response.control.type = wire::ControlType::kEchoResponse;
  response.echo = {request.echo.tag, error, static_cast<uint16_t>(config.receive_flows),
                   ports.active_set()};
  return response;
}

}  // namespace metaroce::transport
