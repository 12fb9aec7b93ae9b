#ifndef METAROCE_TESTS_FUZZ_PEER_H_
#define METAROCE_TESTS_FUZZ_PEER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "metaroce/sim.h"
#include "tests/fuzz/arena.h"
#include "tests/fuzz/target.h"
#include "transport/wire/codec.h"
#include "transport/wire/fragment.h"

namespace metaroce::fuzz {

inline constexpr std::array<uint8_t, 4> kTags = {0, 1, 2, 255};

// Acts as the engine's peer. It keeps enough state to send what a correct peer would send next, and
// the input chooses where it deviates from that.
class Peer {
 public:
  Peer(Input& in, SimNetwork& network, const Arena& arena, bool keyed);

  // Starts a new connection to the engine's QP, and returns the address that it must connect to.
  // What was said before may still be repeated.
  Address Meet(const Address& engine);
  // Takes in what the engine has sent, all of which must be valid.
  void Listen();

  void SendMessage();
  // Answers a read or an atomic.
  void SendResponse();
  // Sends a data packet that it has held back, or sent before.
  void SendLate();
  void SendAck();
  // Acknowledges all that it has heard.
  void SendAcks();
  void SendRnrCancel();
  void SendEcho();
  void SendHello();
  void SendRaw();

 private:
  struct Heard {
    wire::DataPacket packet;  // Without its payload.
    uint8_t plane = 0;
  };

  struct TagState {
    wire::Msn next_msn;
    wire::Csn next_csn;
    wire::Msn last_heard;
  };

  wire::BaseHeader Header(wire::Opcode opcode, uint16_t flow = 0) const;
  uint8_t PickTag();
  uint16_t PickPorts();
  uint16_t PickRate();
  wire::Reth PickTarget(Arena::Kind usual, uint32_t length);
  void Note(const wire::DataPacket& packet, uint8_t plane);
  wire::AckPacket AckOf(const wire::DataPacket& packet);
  void MakeSelective(wire::AckPacket& ack);

  // Sends `length` bytes in packets like `packet`, of which the last has the opcode `last`.
  void SendPackets(wire::DataPacket packet, wire::Opcode last, uint32_t length);
  template <typename Packet>
  void Send(Packet packet, uint8_t plane);
  void SendBytes(std::vector<std::byte> bytes, uint8_t plane);

  Input& in_;
  SimNetwork& network_;
  wire::Reassembly reassembly_;
  uint32_t mtu_ = 0;
  const Arena& arena_;
  std::unique_ptr<Provider> provider_;
  wire::Framing framing_;
  Address engine_;
  uint32_t qp_number_ = 0x70;
  uint32_t wire_number_ = 0;  // With 0, it plays another implementation.
  uint64_t challenge_ = 0;    // Of the engine's last hello.
  // Every packet is marked and none asks for an ack, so that marks pile up.
  bool congested_ = false;
  uint16_t active_ports_ = 0;

  std::map<uint8_t, TagState> tags_;
  std::array<wire::Fsn, 4> next_fsn_ = {};
  std::vector<wire::DataPacket> held_;
  std::vector<wire::DataPacket> sent_;

  std::vector<Heard> heard_;
  std::map<uint16_t, Heard> furthest_;  // On each flow that awaits an ack.
  std::vector<wire::DataPacket> unanswered_;
  wire::ControlPacket last_echo_;
  uint8_t last_echo_plane_ = 0;
};

}  // namespace metaroce::fuzz

#endif  // METAROCE_TESTS_FUZZ_PEER_H_
