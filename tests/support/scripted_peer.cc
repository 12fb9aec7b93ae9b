#include "tests/support/scripted_peer.h"

#include <utility>

namespace metaroce::test {

ScriptedPeer::ScriptedPeer(const Config& config, bool connect)
    : host(network.AddDevice(UnderTest(config)).value()),
      provider_(network.AddHost()),
      host_address_(host.qp.address()) {
  if (connect) {
    EXPECT_OK(host.qp.Connect(address()));
  }
}

Address ScriptedPeer::address() const {
  return {"sim", provider_->info().planes, kQpNumber, host_address_.mtu};
}

wire::DataPacket ScriptedPeer::Data(wire::Opcode opcode, uint16_t msn,
                                    std::span<const std::byte> payload) {
  wire::DataPacket packet = {.base = {opcode, 0, host_address_.qp_number, kQpNumber},
                             .meth = {.fsn = next_fsn_,
                                      .ack_request = true,
                                      .msn = wire::Msn(msn),
                                      .timestamp = wire::Timestamp(network.now())},
                             .payload = payload};
  ++next_fsn_;
  return packet;
}

wire::DataPacket ScriptedPeer::Write(uint16_t msn, const RemoteBuffer& to,
                                     std::span<const std::byte> payload) {
  wire::DataPacket packet = Data(wire::Opcode::kWrite, msn, payload);
  packet.reth = {to.address, to.key, static_cast<uint32_t>(to.size)};
  return packet;
}

wire::AckPacket ScriptedPeer::AckOf(const Seen& packet) const {
  return {.base = {wire::Opcode::kAck, packet.data.base.flow, host_address_.qp_number, kQpNumber},
          .tag = packet.data.meth.tag,
          .cumulative_fsn = packet.data.meth.fsn,
          .max_fsn = packet.data.meth.fsn,
          .cdmsn = packet.data.meth.msn - 1,
          .echo = packet.data.meth.timestamp};
}

void ScriptedPeer::SendBytes(std::vector<std::byte> bytes, uint8_t traffic_class) {
  const Datagram datagram = {bytes, {host_address_.planes[0], 9, 0, traffic_class}};
  provider_->Send(network.now(), {&datagram, 1});
}

void ScriptedPeer::SendSealed(std::vector<std::byte> bytes) {
  const uint32_t mcrc = wire::Mcrc(bytes);
  for (int shift = 0; shift < 32; shift += 8)
    bytes.push_back(static_cast<std::byte>(mcrc >> shift));
  SendBytes(std::move(bytes));
}

std::vector<Seen> ScriptedPeer::Run(Duration duration) {
  network.RunFor(duration);
  std::vector<Seen> seen;
  while (true) {
    const std::span<const Datagram> burst = provider_->Receive(network.now());
    if (burst.empty()) return seen;
    for (const Datagram& datagram : burst) seen.push_back(Decode(network.now(), 0, datagram));
  }
}

wire::AckPacket ScriptedPeer::Ask(const wire::DataPacket& packet) {
  Send(packet);
  const std::vector<Seen> answers = Run();
  EXPECT_EQ(answers.size(), 1U);
  EXPECT_TRUE(answers.at(0).is_ack());
  return answers.at(0).ack;
}

}  // namespace metaroce::test
