// A network of store-and-forward switches in virtual time. A datagram goes
//
//   Send -> sender's link -> leaf [-> spine -> receiver's leaf] -> receiver's link -> inbox
//
// and each arrival is one event. Its whole wait for the next link is known as it arrives, so queues
// hold no datagrams and need no events of their own.

#ifndef METAROCE_PROVIDERS_SIM_FABRIC_H_
#define METAROCE_PROVIDERS_SIM_FABRIC_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "base/random.h"
#include "metaroce/address.h"
#include "metaroce/counters.h"
#include "metaroce/provider.h"
#include "metaroce/sim.h"
#include "metaroce/time.h"
#include "providers/sim/address.h"
#include "providers/sim/event_wheel.h"
#include "providers/sim/link.h"
#include "providers/sim/topology.h"

namespace metaroce::sim {

absl::Status CheckOptions(const SimOptions& options);

class Fabric {
 public:
  // Options that fail CheckOptions() are brought into range.
  explicit Fabric(const SimOptions& options);
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;

  const SimOptions& options() const { return options_; }
  size_t hosts() const { return hosts_.size(); }
  Time now() const { return now_; }

  size_t AddHost();
  // From now on the host drops what it gets. What it has sent still arrives.
  void Close(size_t host);
  // Returns false unless there is such a host, and it was closed.
  bool Reopen(size_t host) {
    return host < hosts_.size() && std::exchange(hosts_[host].closed, false);
  }
  void SetPaused(size_t host, bool paused);
  bool paused(size_t host) const { return hosts_[host].paused; }
  void SetTap(std::function<void(SimPacket&)> tap);

  // As the members of SimNetwork.
  absl::Status ChangeLinks(const SimLinks& links, const SimLinkChange& change);
  double WorkingGbps(const SimLinks& links);
  const SimStatistics& statistics() const { return statistics_; }
  std::array<size_t, kMaxPlanes> TakePeakQueueBytes();

  // Whether a host's links have changed since it last took their state.
  bool PortsChanged(size_t host) const { return hosts_[host].ports_changed; }
  PortStatus TakePorts(size_t host);

  // As the members of Provider.
  void Send(size_t host, const Datagram& datagram);
  std::span<const Datagram> Receive(size_t host);
  bool CanReceive(size_t host) const { return !paused(host) && !hosts_[host].inbox.empty(); }
  std::vector<Endpoint> TakeClosedPorts(size_t host) {
    return std::exchange(hosts_[host].closed_ports, {});
  }
  void AddCounters(size_t host, Counters& counters) const;

  // Moves the clock to the next instant at which a datagram reaches a host, but not past `limit`.
  void Advance(Time limit);

  // Notes that a host may have new work. Arrivals, resuming, Send() and Receive() all do so.
  void Wake(size_t host);
  // Takes that note back, once the work is done.
  void Settle(size_t host) { hosts_[host].woken = false; }
  // Replaces `hosts` with those that are woken, each once, and settles them.
  void TakeWoken(std::vector<size_t>& hosts);

 private:
  enum class Stop : uint8_t { kFirstLeaf, kSpine, kLastLeaf, kHost };

  // What a switch needs of it lies in one cache line.
  struct alignas(64) Packet {
    Packet* next = nullptr;  // For the event wheel.
    Link* link = nullptr;    // That it is crossing, towards `stop`.
    Port from;
    Port to;
    uint32_t frame_bytes = 0;
    uint16_t entropy = 0;
    uint16_t spine = 0;
    uint8_t traffic_class = 0;
    Stop stop = Stop::kHost;
    float loss_survived = 0;
    std::vector<std::byte> bytes;
  };

  struct Host {
    std::deque<Packet*> inbox;
    size_t inbox_bytes = 0;
    // What the last Receive() returned, and the packets behind it.
    std::vector<Datagram> burst;
    std::vector<Packet*> lent;
    std::vector<Endpoint> closed_ports;  // Of other hosts.
    uint64_t send_drops = 0;
    uint64_t receive_overflows = 0;
    bool closed = false;
    bool paused = false;
    bool woken = false;
    bool ports_changed = false;
  };

  Packet* NewPacket(size_t bytes);
  void Recycle(Packet* packet);
  void TakeBack(Host& host);
  SimPacket ShowToTap(SimPacket seen, Packet& packet);
  // Each returns whether the packet is still in use.
  bool Arrive(Packet& packet);
  bool Cross(Packet& packet, Link& link, Direction direction, Stop stop, Duration delay);
  bool Forward(Packet& packet, Link& link, Direction direction, Stop stop, Duration delay);
  bool Survives(Packet& packet);
  bool Deliver(Packet& packet);
  bool ShouldMark(size_t queued_bytes);

  SimOptions options_;
  Time now_;
  Random random_;
  Topology topology_;
  std::deque<Host> hosts_;  // A tap may add one while another is sending.
  std::vector<size_t> woken_;
  std::shared_ptr<std::function<void(SimPacket&)>> tap_;
  EventWheel<Packet> events_;
  SimStatistics statistics_;
  std::array<size_t, kMaxPlanes> peak_queue_bytes_ = {};
  // In blocks, so that they lie together and apart from the payloads: there can be a million.
  std::vector<std::unique_ptr<Packet[]>> packets_;
  // Short and long ones apart, or each ack in flight would come to hold a full packet's memory.
  std::array<std::vector<Packet*>, 2> spare_;
};

}  // namespace metaroce::sim

#endif  // METAROCE_PROVIDERS_SIM_FABRIC_H_
