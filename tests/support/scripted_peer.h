#ifndef METAROCE_TESTS_SUPPORT_SCRIPTED_PEER_H_
#define METAROCE_TESTS_SUPPORT_SCRIPTED_PEER_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "metaroce/sim.h"
#include "tests/support/host.h"
#include "tests/support/sim_pair.h"
#include "transport/wire/codec.h"

namespace metaroce::test {

// A real host facing a peer that the test plays packet by packet, as another implementation might.
// The peer's MSNs and CSNs start at zero.
class ScriptedPeer {
 public:
  static constexpr uint32_t kQpNumber = 0x77;

  explicit ScriptedPeer(const Config& config = {}, bool connect = true);

  Address address() const;

  // A data packet for the host's QP on flow 0, under the next FSN. It asks for an ack.
  wire::DataPacket Data(wire::Opcode opcode, uint16_t msn, std::span<const std::byte> payload = {});
  wire::DataPacket Write(uint16_t msn, const RemoteBuffer& to, std::span<const std::byte> payload);
  // The cumulative ack of a packet that the host sent.
  wire::AckPacket AckOf(const Seen& packet) const;

  template <typename Packet>
  void Send(const Packet& packet, uint8_t traffic_class = 0) {
    std::vector<std::byte> bytes(10000);
    bytes.resize(wire::Encode(packet, {}, bytes.data()));
    SendBytes(bytes, traffic_class);
  }
  void SendBytes(std::vector<std::byte> bytes, uint8_t traffic_class = 0);
  // Sends headers and payload that the encoder would not make, with a right mCRC.
  void SendSealed(std::vector<std::byte> bytes);

  // Lets time pass, and returns what the host sent meanwhile.
  std::vector<Seen> Run(Duration duration = std::chrono::microseconds(100));
  // Sends a packet that must draw just one ack, and returns that.
  wire::AckPacket Ask(const wire::DataPacket& packet);

  SimNetwork network;
  Host host;

 private:
  std::unique_ptr<Provider> provider_;
  Address host_address_;
  wire::Fsn next_fsn_;
};

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_SUPPORT_SCRIPTED_PEER_H_
