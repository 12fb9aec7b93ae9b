#ifndef METAROCE_TESTS_CONFORMANCE_SCRIPT_H_
#define METAROCE_TESTS_CONFORMANCE_SCRIPT_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <vector>

#include "tests/support/scripted_peer.h"

namespace metaroce::test {

inline Bitset256 Bits(std::initializer_list<size_t> members) {
  Bitset256 bits;
  for (const size_t bit : members) bits.Set(bit);
  return bits;
}

inline std::vector<Seen> Only(wire::Opcode opcode, std::vector<Seen> seen) {
  std::erase_if(seen, [&](const Seen& packet) { return packet.opcode != opcode; });
  return seen;
}

// A scripted peer whose host has tags and memory, small packets, and acks that never wait. It also
// keeps the packets that Seen does not decode.
class Script : public ScriptedPeer {
 public:
  static constexpr uint32_t kMtu = 256;

  explicit Script(const TransportConfig& config = {}, bool connect = true)
      : ScriptedPeer(Adjusted(config), connect) {
    network.SetTap([this](const SimPacket& packet) {
      const std::span<const std::byte> bytes = packet.datagram.bytes;
      if (packet.from_host != 0) return;
      const wire::Pdu pdu(bytes, {});
      if (pdu.layout().Has(wire::kRnrCancel)) cancels.push_back(pdu.AsRnrCancel());
      if (pdu.layout().Has(wire::kControl)) controls_.emplace_back(bytes.begin(), bytes.end());
    });
  }
  Script(const Script&) = delete;
  Script& operator=(const Script&) = delete;
  ~Script() { network.SetTap(nullptr); }

  // The host's tag, made on first use.
  Tag& tag(uint8_t number, const QueuePairOptions& options = {}) {
    if (number == 0) return host.qp;
    if (!tags_.contains(number)) {
      tags_.emplace(number, host.qp.CreateTag(number, host.cq, options).value());
    }
    return tags_.at(number);
  }
  LocalBuffer Packets(size_t count) const { return memory.region.Slice(0, count * kMtu); }
  Counters counters() const { return host.device.counters(); }
  wire::BaseHeader Header(wire::Opcode opcode) const {
    return {opcode, 0, host.qp.number(), kQpNumber};
  }

  // An empty send, on a tag that has only sends.
  wire::DataPacket Message(uint8_t on_tag, uint16_t number) {
    wire::DataPacket packet = Data(wire::Opcode::kSendLast, number);
    packet.meth.tag = on_tag;
    packet.meth.csn = wire::Csn(number);
    return packet;
  }
  // These two are for the first word of `memory`.
  wire::DataPacket Read(uint16_t msn) {
    wire::DataPacket packet = Data(wire::Opcode::kReadRequest, msn);
    packet.reth = {memory.region.remote().address, memory.region.remote().key, 8};
    return packet;
  }
  wire::DataPacket Increment(uint16_t msn) {
    wire::DataPacket packet = Data(wire::Opcode::kFetchAdd, msn);
    packet.atomic = {memory.region.remote().address, memory.region.remote().key, 1};
    return packet;
  }
  // A BRNR refuses all from the packet's UNA up to the packet.
  wire::AckPacket RnrOf(const Seen& packet, wire::AckStatus status, Duration backoff) const {
    wire::AckPacket nak = AckOf(packet);
    nak.status = status;
    nak.backoff = backoff;
    if (status == wire::AckStatus::kHrnr) return nak;
    const wire::Meth& meth = packet.data.meth;
    nak.cumulative_fsn = meth.una - 1;
    for (size_t bit = 0; bit <= meth.fsn.Since(meth.una); ++bit) nak.refused.Set(bit);
    return nak;
  }
  // For SendSealed(), after a change that the encoder would not make.
  template <typename Packet>
  static std::vector<std::byte> Unsealed(const Packet& packet) {
    std::vector<std::byte> bytes(2 * kMtu);
    bytes.resize(wire::Encode(packet, {.has_mcrc = false}, bytes.data()));
    return bytes;
  }
  size_t control_count() const { return controls_.size(); }
  wire::ControlPacket last_control() const {
    return wire::Pdu(controls_.at(controls_.size() - 1), {}).AsControl();
  }

  Memory memory{host.domain, 1024 * size_t{kMtu}};
  std::vector<wire::RnrCancelPacket> cancels;

 private:
  static Config Adjusted(TransportConfig config) {
    config.mtu = kMtu;
    config.ack_delay = Duration::zero();
    return {.transport = config};
  }

  std::map<uint8_t, Tag> tags_;
  std::vector<std::vector<std::byte>> controls_;
};

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_CONFORMANCE_SCRIPT_H_
