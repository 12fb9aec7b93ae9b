#include "transport/qp/advertiser.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

namespace metaroce::transport {

uint32_t CapacityInPackets(const EngineContext& engine, uint32_t mtu) {
  return std::min<size_t>(engine.provider.ReceiveCapacity(mtu), UINT32_MAX);
}

void SendHello(EngineContext& engine, uint32_t destination_qp, uint32_t source_qp,
               wire::Hello hello, const Route& route, size_t least_bytes) {
  hello.device = engine.id;
  std::vector<std::byte> data = wire::EncodeHello(hello);
  const size_t overhead =
      wire::kControlOverheadBytes - (engine.framing.has_mcrc ? 0 : wire::kMcrcBytes);
  if (least_bytes > data.size() + overhead) data.resize(least_bytes - overhead);
  engine.replies.Add(
      wire::ControlPacket{.base = {wire::Opcode::kUnreliableControl, 0, destination_qp, source_qp},
                          .control = {wire::ControlType::kHello},
                          .payload = data},
      route);
}

void Advertiser::Start(const Address& peer) {
  mtu_ = MtuWith(peer);
  expected_ = expected_.value_or(FirstMessage{peer.first_msn, peer.first_csn});
}

uint32_t Advertiser::MtuWith(const Address& peer, bool settled) const {
  // Such a peer went by our Address, whose `mtu` the program may also have given in its Contact.
  const uint32_t ours = settled && peer.mtu == std::bit_floor(mtu_) ? widest_ : mtu_;
  const uint32_t both = std::min(ours, peer.max_payload);
  // A program may have lowered `mtu` in the address, and left the rest. If that was only to the
  // lesser of the two ends' values, the peer sees nothing lowered, and we must agree with it.
  const bool takes_any = peer.wire_number != 0 && wire::IsMtu(peer.max_payload) &&
                         peer.max_payload >= peer.mtu && std::bit_floor(both) <= peer.mtu;
  return takes_any ? both : std::min(std::bit_floor(mtu_), peer.mtu);
}

Address Advertiser::address() const {
  const ProviderInfo& info = context_.engine.info;
  return {.provider = info.name,
          .planes = info.planes,
          .qp_number = context_.ours.number,
          .mtu = context_.standard_mtu(),
          .first_msn = offered_.msn,
          .first_csn = offered_.csn,
          .receive_capacity = CapacityInPackets(context_.engine, context_.config.mtu),
          .max_responses = static_cast<uint16_t>(context_.config.max_responses),
          .declares_padding = true,
          .holds_writes = context_.config.rc_ordering,
          .marks_solicited = true,
          .wire_number = context_.ours.wire_number,
          .device = context_.engine.id,
          .max_payload = context_.config.mtu,
          .psp_key_ids = info.psp_key_ids};
}

// It is addressed by QP number, not wire number, to reach whichever connection that QP has now.
void Advertiser::Advertise(wire::Hello hello, const Route& route) const {
  const Address ours = address();
  const FirstMessage expected = expected_.value_or(FirstMessage());
  hello.connected = true;
  hello.declares_padding = ours.declares_padding;
  hello.holds_writes = ours.holds_writes;
  hello.marks_solicited = ours.marks_solicited;
  hello.wire_number = ours.wire_number;
  hello.peer_wire_number = context_.theirs.wire_number;
  hello.expected_msn = expected.msn;
  hello.expected_csn = expected.csn;
  hello.mtu = static_cast<uint16_t>(std::bit_floor(mtu_));
  hello.max_payload = static_cast<uint16_t>(mtu_);
  hello.max_responses = ours.max_responses;
  hello.receive_capacity = CapacityInPackets(context_.engine, mtu_);
  for (const Endpoint& plane : ours.planes) hello.hosts.push_back(plane.host);
  SendHello(context_.engine, context_.theirs.number, context_.ours.number, std::move(hello), route);
}

}  // namespace metaroce::transport
