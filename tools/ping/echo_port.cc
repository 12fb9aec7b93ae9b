#include "tools/ping/echo_port.h"

#include "base/big_endian.h"

namespace metaroce::ping {
namespace {

// The base, control and echo headers.
constexpr size_t kEchoHeadersBytes = 28;

wire::ControlType EchoType(bool request) {
  return request ? wire::ControlType::kEchoRequest : wire::ControlType::kEchoResponse;
}

// A host with one port reports no set (§8.5.7).
uint16_t ActivePortSet(const Provider& provider) {
  const size_t ports = provider.info().planes.size();
  return ports > 1 ? provider.ports().up & ((1U << ports) - 1) : 0;
}

}  // namespace

EchoPort::EchoPort(Provider& provider, Role role, const Side& ours, const Side& theirs,
                   const TransportConfig& config)
    : provider_(provider),
      client_(role == Role::kClient),
      ours_(ours),
      theirs_(theirs),
      traffic_class_(config.data_dscp << 2 | kEcnCapable),
      flow_count_(client_ ? config.flows : config.receive_flows),
      framing_{provider.info().has_mcrc, provider.info().min_pdu},
      payload_(kMostProbeBytes) {}

void EchoPort::Queue(Time now, const Probe& probe) {
  const uint8_t our_port = client_ ? probe.client_port : probe.server_port;
  const uint8_t their_port = client_ ? probe.server_port : probe.client_port;
  if (probe.bytes > ours_.ports[our_port].max_pdu) return;

  BigEndianWriter writer(payload_.data());
  writer.Put<uint8_t>(static_cast<uint8_t>(probe.purpose));
  writer.Put<uint8_t>(probe.client_port);
  writer.Put<uint8_t>(probe.server_port);
  writer.Put<uint8_t>(probe.path);
  writer.Put<uint32_t>(probe.sequence);
  const size_t overhead = kEchoHeadersBytes + (framing_.has_mcrc ? wire::kMcrcBytes : 0);
  const wire::ControlPacket packet = {
      .base = {wire::Opcode::kUnreliableControl, 0, theirs_.qp_number, ours_.qp_number},
      .control = {EchoType(client_), static_cast<uint16_t>(probe.sequence), probe.sent},
      .echo = {.error = client_ ? wire::EchoError::kNone : wire::EchoError::kUnknownQp,
               .flow_count = flow_count_,
               .active_ports = ActivePortSet(provider_)},
      .payload = std::span(payload_).first(probe.bytes - overhead)};

  Outbox& outbox = provider_.outbox();
  if (!outbox.HasRoom(1, probe.bytes)) Flush(now);
  outbox.Commit(wire::Encode(packet, framing_, outbox.next()),
                {theirs_.ports[their_port].endpoint, probe.path, our_port, traffic_class_});
}

void EchoPort::Flush(Time now) {
  Outbox& outbox = provider_.outbox();
  if (!outbox.empty()) provider_.Send(now, outbox.datagrams());
  outbox.Clear();
}

bool EchoPort::Receive(Time now, absl::FunctionRef<void(const Probe&)> take) {
  const std::span<const Datagram> burst = provider_.Receive(now);
  for (const Datagram& datagram : burst) {
    const size_t bytes = datagram.bytes.size();
    if (bytes < kLeastProbeBytes || bytes > kMostProbeBytes || bytes % kSizeStep != 0) continue;
    const wire::Pdu pdu(datagram.bytes, framing_);
    const wire::BaseHeader& base = pdu.base();
    if (pdu.validity() != wire::Validity::kValid ||
        base.opcode != wire::Opcode::kUnreliableControl || base.destination_qp != ours_.qp_number ||
        base.source_qp != theirs_.qp_number) {
      continue;
    }
    const wire::ControlPacket packet = pdu.AsControl();
    if (packet.control.type != EchoType(!client_)) continue;
    BigEndianReader reader(packet.payload.data());
    const Probe probe = {.purpose = static_cast<Purpose>(reader.Get<uint8_t>()),
                         .client_port = reader.Get<uint8_t>(),
                         .server_port = reader.Get<uint8_t>(),
                         .path = reader.Get<uint8_t>(),
                         .sequence = reader.Get<uint32_t>(),
                         .bytes = bytes,
                         .sent = packet.control.timestamp,
                         .source = datagram.route.peer.host};
    if (probe.client_port < (client_ ? ours_ : theirs_).ports.size() &&
        probe.server_port < (client_ ? theirs_ : ours_).ports.size()) {
      take(probe);
    }
  }
  return !burst.empty();
}

size_t Responder::Step(Time now) {
  size_t probes = 0;
  port_.Receive(now, [&](const Probe& probe) {
    ++probes;
    if (probe.purpose == Purpose::kCounted) Count(probe);
    port_.Queue(now, probe);
    if (probe.purpose != Purpose::kStream) port_.Flush(now);
  });
  port_.Flush(now);
  return probes;
}

void Responder::Count(const Probe& probe) {
  std::vector<bool>& counted = counted_[probe.server_port][probe.client_port];
  counted.resize(kMaxCount);
  if (probe.sequence >= kMaxCount || counted[probe.sequence]) return;
  counted[probe.sequence] = true;
  Port& port = ours_.ports[probe.server_port];
  ++port.heard[probe.client_port];
  if (theirs_.uses_udp() && probe.source != theirs_.ports[probe.client_port].endpoint.host) {
    port.translated_source = probe.source;
  }
}

}  // namespace metaroce::ping
