#ifndef METAROCE_TESTS_SUPPORT_SIM_PAIR_H_
#define METAROCE_TESTS_SUPPORT_SIM_PAIR_H_

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "metaroce/sim.h"
#include "tests/support/host.h"
#include "tests/support/under_test.h"
#include "transport/wire/codec.h"

namespace metaroce::test {

// The headers of a packet on the simulated network. One of the three kinds at most is filled in.
struct Seen {
  Time time = {};
  size_t from_host = 0;
  Route route = {};
  wire::Opcode opcode = {};
  wire::DataPacket data = {};  // Without its payload.
  size_t payload_bytes = 0;
  wire::AckPacket ack = {};
  wire::ControlPacket control = {};  // Without its payload.

  bool is_data() const { return wire::LayoutOf(opcode).Has(wire::kMeth); }
  bool is_ack() const { return opcode == wire::Opcode::kAck; }
  bool is_control() const { return opcode == wire::Opcode::kUnreliableControl; }
};

Seen Decode(Time time, size_t from_host, const Datagram& datagram);

struct PairOptions {
  SimOptions network = {};
  Config config = {};
  QueuePairOptions qp = {};
  bool connect = true;
  std::map<std::string, ControllerFactory> controllers = {};
};

// The usual fixture: two hosts on virtual time, `a` as host 0 and `b` as host 1.
struct SimPair {
  explicit SimPair(const PairOptions& options = {});
  SimPair(const SimPair&) = delete;
  SimPair& operator=(const SimPair&) = delete;
  ~SimPair() { network.SetTap(nullptr); }

  // Logs each packet to `seen` from now on, and lets `meddle` drop, delay or mark it.
  void Watch(std::function<void(const Seen&, SimPacket&)> meddle = {});
  std::vector<Seen> SeenData() const;
  std::vector<Seen> SeenAcks() const;

  // Runs until the hosts have given that many completions in all. False if they do not in time.
  [[nodiscard]] bool Finish(size_t at_a, size_t at_b = 0,
                            Duration limit = std::chrono::seconds(60));

  SimNetwork network;
  Host a;
  Host b;
  std::vector<Seen> seen;
};

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_SUPPORT_SIM_PAIR_H_
