// All that is fixed about a run before it starts, as drawn from its seed.

#ifndef METAROCE_TESTS_SIMULATION_SCENARIO_H_
#define METAROCE_TESTS_SIMULATION_SCENARIO_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "metaroce/config.h"
#include "metaroce/queue_pair.h"
#include "metaroce/sim.h"

namespace metaroce::simulation {

// Rates are probabilities for each packet.
struct FaultPlan {
  double loss = 0;
  double duplicate = 0;
  double reorder = 0;  // Late by a few round trips at most.
  double long_delay = 0;
  double corrupt = 0;
  double mark = 0;
  double burst = 0;   // Starts a run of losses from its host.
  double outage = 0;  // Takes its plane down for a while.
  Duration longest_delay = {};
  uint32_t dead_planes = 0;    // Bit i is plane i.
  uint32_t narrow_planes = 0;  // These drop what is longer than `narrow_pdu`.
  size_t narrow_pdu = 0;
  // Packets are held back across a reset, and sent again as a QP connects.
  bool replays = false;
};

// One end of a tag.
struct TagPlan {
  QueuePairOptions options = {};
  bool shared_receives = false;
  // How many receives to keep posted beyond those that messages already wait for.
  uint32_t receives_ahead = 0;
  Duration created_after = {};
  // Those of its two completion queues. The QP is on the `send_shard` of its first tag.
  uint32_t send_shard = 0;
  uint32_t receive_shard = 0;
};

struct EndPlan {
  size_t host = 0;
  TransportConfig transport = {};
  std::vector<TagPlan> tags = {};
};

// How an end gets from one connection to the next.
enum class Renewal : uint8_t {
  kReset,    // Reset(), which gives it a new number.
  kReclaim,  // It is destroyed, and made again with its number.
  kVerbs,    // The same, and the program chooses each connection's first MSNs and CSNs (§10.3).
};

struct PairPlan {
  std::vector<uint8_t> tag_numbers = {};  // Tag 0 comes first.
  std::array<EndPlan, 2> ends = {};
  bool foreign = false;    // Each end takes the other for another implementation.
  bool discovers = false;  // Each end knows only the other's plane 0, unless it names all paths.
  bool names_all_paths = false;
  bool to_first_shard = false;  // Each end sends to the first shard of the other's device.
  Renewal renewal = Renewal::kReset;
  uint32_t link_payload = 8192;  // The most that the planes carry.

  uint32_t mtu() const {
    return std::min({ends[0].transport.mtu, ends[1].transport.mtu,
                     foreign ? std::bit_floor(link_payload) : link_payload});
  }
};

// An absence of a host that lasts for seconds. It happens at most once in a run.
struct AbsencePlan {
  enum class Kind : uint8_t { kNone, kPaused, kCutOff, kIdle };

  Kind kind = Kind::kNone;
  Duration length = {};
  // With 0, it begins at `after` from the start, when the QPs may still be connecting.
  uint32_t after_requests = 0;
  Duration after = {};
};

// Rates are probabilities for each request.
struct WorkPlan {
  uint32_t requests = 0;
  // Requests, failures and resets are counted only once an FSN has wrapped.
  bool until_fsn_wraps = false;
  uint32_t most_packets = 0;  // In one message.
  bool long_message = false;  // The first has more than 65,536 packets.
  // How many requests a further pair of QPs aims at the same few bytes.
  uint32_t overlapping_requests = 0;
  bool shared_region = false;  // Further QPs, one on each shard, use one region until it goes.
  uint32_t most_at_once = 0;
  Duration pace = {};  // The longest time between rounds of posts.
  // Whether completions are taken at each event, or only before each round.
  bool polls_eagerly = false;
  // A completion queue holds no more than its work queues, which the program overfills.
  bool tight_cq = false;
  // Each host's shared receive queue.
  uint32_t shared_receives = 0;
  size_t shared_receive_bytes = 0;
  // Draw from this for an operation.
  std::vector<Operation> operations = {};
  double unsignalled = 0;
  double fence = 0;
  double completion_fence = 0;
  double solicited = 0;
  double doomed = 0;
  double reset = 0;
  double restart = 0;
  double mishap = 0;  // One tag is aborted or destroyed, or a region that is in use.
  double report = 0;
  double adjust = 0;
  double pause = 0;
  double late_receives = 0;
  double ping = 0;
  double port_fault = 0;
  bool carrier_loss = false;  // Is among the port faults.
};

struct Scenario {
  SimOptions network = {};
  size_t hosts = 0;
  // Config::link_gbps of each host. One that is wrong gives wrong rate hints and pacing.
  std::vector<double> link_gbps = {};
  std::vector<uint32_t> shards = {};  // How many each host has.
  std::vector<PairPlan> pairs = {};
  FaultPlan faults = {};
  WorkPlan work = {};
  AbsencePlan absence = {};
  std::string psp_key_file = {};

  bool has_psp() const { return !psp_key_file.empty(); }
  bool may_lower_mtu() const { return network.paths_may_be_narrower && faults.narrow_planes != 0; }
  // Whether idle QPs keep checking that their peers are alive.
  bool has_keepalive() const;
  // The most that any host takes its ports to carry; 0 if one may not know.
  uint32_t most_gbps() const;
  // Of all the work queues that complete on one shard's completion queue.
  uint32_t QueueEntriesAt(size_t host, uint32_t shard) const;
  std::string ToString() const;
};

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_SCENARIO_H_
