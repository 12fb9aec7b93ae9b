#ifndef METAROCE_TESTS_SIMULATION_NETWORK_FAULTS_H_
#define METAROCE_TESTS_SIMULATION_NETWORK_FAULTS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "metaroce/sim.h"
#include "tests/simulation/dice.h"
#include "tests/simulation/journal.h"
#include "tests/simulation/psp_observer.h"
#include "tests/simulation/scenario.h"
#include "tools/validity/checker.h"

namespace metaroce::simulation {

// The network's tap. It shows each packet to the checker as it was sent, and then applies faults.
//
// A tap cannot add packets, so each host has a second address, its "twin", that sends the
// duplicates. Replies go back to a packet's source, so the tap also forwards to a host whatever is
// sent to its twin.
class NetworkFaults {
 public:
  // The network must have the scenario's hosts, and no others.
  NetworkFaults(SimNetwork& network, const Scenario& scenario, validity::Checker& checker,
                Journal& journal, uint64_t seed);
  NetworkFaults(const NetworkFaults&) = delete;
  NetworkFaults& operator=(const NetworkFaults&) = delete;
  ~NetworkFaults() { network_.SetTap(nullptr); }

  // The endpoints of a host that is to get packets.
  void SetPlanes(size_t host, const std::vector<Endpoint>& planes) { planes_[host] = planes; }

  // Half of the packets that are sent from now until `time` arrive only after it.
  void DelayUntil(Time time) { delayed_until_ = time; }
  // Sends earlier packets of every kind between two hosts again, at random times from now.
  void Replay(size_t host, size_t other_host);
  // Loses all that the host sends or is sent until then.
  void CutOff(size_t host, Time until) { cut_off_until_[host] = until; }
  void SetMuted(size_t host, bool muted) { muted_ = muted ? std::optional(host) : std::nullopt; }
  // From now on only the dead planes lose anything.
  void Calm() { faults_ = {.dead_planes = faults_.dead_planes}; }

 private:
  struct Copy {
    std::vector<std::byte> bytes = {};
    Route route = {};
    Time sent = {};
  };
  // Drawn evenly from the packets of one kind since the last replay.
  struct Sample {
    std::vector<Copy> copies = {};
    uint64_t seen = 0;
  };

  void Check(const SimPacket& packet, size_t to_host);
  void Remember(const SimPacket& packet);
  void OnPacket(SimPacket& packet);
  void SendFromTwin(const SimPacket& packet, size_t to_host);
  bool Loses(size_t from_host, uint8_t plane);
  void Maltreat(SimPacket& packet, size_t from_host);

  SimNetwork& network_;
  const Scenario& scenario_;
  validity::Checker& checker_;
  Journal& journal_;
  std::optional<PspObserver> psp_;
  FaultPlan faults_;
  Dice dice_;
  std::vector<std::unique_ptr<Provider>> twins_;
  std::vector<std::vector<Endpoint>> planes_;
  std::vector<uint32_t> burst_left_;
  std::array<Time, kMaxPlanes> down_until_ = {};
  std::vector<Time> cut_off_until_;
  std::optional<size_t> muted_;
  Time delayed_until_ = {};
  // By source, destination and opcode.
  std::map<std::tuple<size_t, size_t, std::byte>, Sample> samples_;
  bool replaying_ = false;
};

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_NETWORK_FAULTS_H_
