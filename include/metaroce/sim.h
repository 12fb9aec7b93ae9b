// The `sim` provider: hosts on a simulated network, in virtual time, in one thread. Devices opened
// on it run the same engine as any other, and a run repeats exactly from its seed.

#ifndef METAROCE_SIM_H_
#define METAROCE_SIM_H_

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "metaroce/config.h"
#include "metaroce/congestion.h"
#include "metaroce/device.h"
#include "metaroce/provider.h"
#include "metaroce/time.h"

namespace metaroce {

// Each plane is one switch with a link to every host, or else a two-tier Clos. Every switch port
// has a queue of its own, and there is no PFC.
struct SimOptions {
  size_t planes = 1;
  double link_gbps = 100;
  // From host to host through one switch, beside the time on the links and in the queue. Each link
  // takes half of it.
  Duration delay = std::chrono::microseconds(5);
  size_t max_pdu = 9000;
  // A datagram that finds more than this in a switch's queue is dropped, or marked.
  size_t queue_bytes = size_t{4} << 20;
  size_t ecn_bytes = size_t{256} << 10;
  // From `ecn_bytes` up to here, the chance of a mark only rises from 0 to `ecn_probability`.
  size_t ecn_max_bytes = 0;
  double ecn_probability = 1;
  bool ecn = true;

  // With 0, one switch. Otherwise host h is on leaf h / hosts_per_leaf, which has one link to each
  // spine, and a hash of source, destination and entropy chooses the spine.
  size_t hosts_per_leaf = 0;
  size_t spines = 1;
  double spine_gbps = 0;  // With 0, `link_gbps`.
  bool spray = false;     // Chooses the spine at random for each datagram instead (§4.6.1).
  // Any port reaches any port of a peer (§7.5.4), by changing planes at the topmost switch.
  bool joined_planes = false;
  // Entry h adds to the delay of host h's links, each way.
  std::vector<Duration> host_distances = {};
  // Entry l places leaf l on a line. From one leaf to another takes the difference longer.
  std::vector<Duration> leaf_distances = {};

  // What the hosts declare under the same names in ProviderInfo.
  size_t frame_overhead = 0;
  size_t receive_capacity_bytes = 0;
  bool paths_may_be_narrower = false;
  // Hosts report the rates of their ports as unknown.
  bool hide_link_rates = false;
  // A datagram that finds its host's device gone is reported to its sender, as ICMP would.
  bool reports_closed_ports = false;
  // The packets that a host sends on one path in one go: 1 to 64. On `udp` it is 15 full ones.
  size_t burst = 4;
  // How fast each shard of a host works through what it receives, counted as on a link. It takes up
  // to 64 datagrams at once, and then no more for their time. With 0, there is no limit.
  double receive_gbps = 0;

  Time start = Time(std::chrono::seconds(1));
  uint64_t seed = 1;
};

enum class SimTier : uint8_t {
  kBoth,
  kHost,   // Between hosts and leaves.
  kSpine,  // Between leaves and spines.
};

// The links, both ways, that meet every condition given.
struct SimLinks {
  std::optional<size_t> plane = {};
  SimTier tier = SimTier::kBoth;
  std::optional<size_t> host = {};
  std::optional<size_t> leaf = {};
  std::optional<size_t> spine = {};
};

// A token bucket at each end of a link. It drops what arrives beyond its rate, and queues nothing.
struct SimPolicer {
  double gbps = 0;         // With 0, there is none.
  size_t burst_bytes = 0;  // With 0, 10 ms at that rate.
};

// What is not given stays as it is.
struct SimLinkChange {
  // A path loses datagrams at the highest rate among its links, so rates do not compound.
  std::optional<double> loss = {};
  // A host sees the rate of its own links only.
  std::optional<double> gbps = {};
  // Loses everything, and nobody is told.
  std::optional<bool> silent = {};
  // Without one a link loses everything too, but its host is told, and leaves route around it.
  std::optional<bool> carrier = {};
  // No host sees it. It starts with a full bucket.
  std::optional<SimPolicer> policer = {};
};

// Totals of all datagrams, acks included.
struct SimStatistics {
  uint64_t sent = 0;
  uint64_t dropped = 0;  // By a full queue or a policer.
  uint64_t lost = 0;     // By a faulty link.
  uint64_t marked = 0;
  size_t peak_queue_bytes = 0;
};

// A datagram as it leaves a host. Hosts are numbered from 0 in the order they were added.
struct SimPacket {
  size_t from_host = 0;
  size_t to_host = 0;
  // A tap may change the bytes and the traffic class, and set the fields below.
  Datagram datagram = {};
  bool drop = false;
  Duration extra_delay = Duration::zero();
};

class SimNetwork {
 public:
  explicit SimNetwork(const SimOptions& options = {});
  SimNetwork(SimNetwork&&) noexcept;
  SimNetwork& operator=(SimNetwork&&) noexcept;
  ~SimNetwork();

  // Adds a host and opens a device on it, with manual progress and a seed drawn from the network's.
  // Run() drives it until its last handle is gone, after which the host drops what it gets.
  absl::StatusOr<Device> AddDevice(Config config = {},
                                   std::map<std::string, ControllerFactory> controllers = {});

  // Opens a device at the addresses of one that has gone, as a process does that is started again.
  absl::StatusOr<Device> ReopenDevice(size_t host, Config config = {},
                                      std::map<std::string, ControllerFactory> controllers = {});

  // Calls `program` each time that the host's device is about to be driven. A program that polls
  // there sees each completion when it happens, and costs nothing while its host is idle.
  void SetProgram(size_t host, std::function<void()> program);

  // Adds a host that the caller works by hand, for example to play a peer packet by packet.
  std::unique_ptr<Provider> AddHost();

  // Sees each datagram that any host sends.
  void SetTap(std::function<void(SimPacket&)> tap);

  // While a host is paused its device is not driven, and its datagrams wait for it.
  void SetPaused(size_t host, bool paused);

  // Changes links of the hosts and leaves that there are so far. It fails if none is chosen.
  absl::Status ChangeLinks(const SimLinks& links, const SimLinkChange& change);
  // The sum of the rates of those of `links` that are neither silent nor without a carrier. A
  // policer's rate counts if it is the lower.
  double WorkingGbps(const SimLinks& links) const;

  SimStatistics statistics() const;
  // For each plane, the longest queue that a datagram has found in a switch since the last call.
  std::array<size_t, kMaxPlanes> TakePeakQueueBytes();

  // Runs the devices and the clock until `done`, which is asked after each step, returns true, or
  // until `limit` has passed. Returns whether it was done.
  bool RunUntil(const std::function<bool()>& done, Duration limit);
  void RunFor(Duration duration);

  Time now() const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace metaroce

#endif  // METAROCE_SIM_H_
