#include "transport/qp/advertiser.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace metaroce::transport {
namespace {

uint32_t CapacityInPackets(const ProviderInfo& info, uint32_t mtu) {
  if (info.receive_capacity_bytes == 0) return 0;
  // A kernel spends about a page on a datagram, however small it is.
  return std::clamp<size_t>(info.receive_capacity_bytes / std::max(mtu, 4096U), 1, UINT32_MAX);
}

}  // namespace

void SendHello(DeviceContext& device, uint32_t destination_qp, uint32_t source_qp,
               wire::Hello hello, const Route& route) {
  hello.device = device.id;
  const std::vector<std::byte> data = wire::EncodeHello(hello);
  device.replies.Add(
      wire::ControlPacket{.base = {wire::Opcode::kUnreliableControl, 0, destination_qp, source_qp},
                          .control = {wire::ControlType::kHello},
                          .payload = data},
      route);
}

void Greeter::Start(const Address& peer) {
  mtu_ = std::min(mtu_, peer.mtu);
  expected_ = expected_.value_or(FirstMessage{peer.first_msn, peer.first_csn});
}

Address Greeter::address() const {
  const ProviderInfo& info = link_.device.info;
  return {.provider = info.name,
          .planes = info.planes,
          .qp_number = link_.ours.number,
          .mtu = link_.config.mtu,
          .first_msn = offered_.msn,
          .first_csn = offered_.csn,
          .receive_capacity = CapacityInPackets(info, link_.config.mtu),
          .max_responses = static_cast<uint16_t>(link_.config.max_responses),
          .declares_padding = true,
          .holds_writes = link_.config.rc_ordering,
          .marks_solicited = true,
          .wire_number = link_.ours.wire_number,
          .device = link_.device.id};
}

// By number, since it is for whichever connection the peer's QP has now.
void Greeter::Greet(wire::Hello hello, const Route& route) const {
  const Address ours = address();
  const FirstMessage expected = expected_.value_or(FirstMessage());
  hello.connected = true;
  hello.declares_padding = ours.declares_padding;
  hello.holds_writes = ours.holds_writes;
  hello.marks_solicited = ours.marks_solicited;
  hello.wire_number = ours.wire_number;
  hello.peer_wire_number = link_.theirs.wire_number;
  hello.expected_msn = expected.msn;
  hello.expected_csn = expected.csn;
  hello.mtu = static_cast<uint16_t>(mtu_);
  hello.max_responses = ours.max_responses;
  hello.receive_capacity = CapacityInPackets(link_.device.info, mtu_);
  for (const Endpoint& plane : ours.planes) hello.hosts.push_back(plane.host);
  SendHello(link_.device, link_.theirs.number, link_.ours.number, std::move(hello), route);
}

}  // namespace metaroce::transport
