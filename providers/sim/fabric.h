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
#include <optional>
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
#include "providers/sim/options.h"
#include "providers/sim/topology.h"

namespace metaroce::sim {

// One shard of the device on a host. The shards of a host share its links.
struct ShardId {
  size_t host = 0;
  uint8_t instance = 0;
};

class Fabric {
 public:
  // Options that fail CheckOptions() are brought into range.
  explicit Fabric(const SimOptions& options);
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;

  const SimOptions& options() const { return options_; }
  size_t hosts() const { return hosts_.size(); }
  Time now() const { return now_; }

  // Its first shard, of instance 0, is open.
  size_t AddHost();
  // Opens a further shard, with the lowest instance number that is free. Nothing if the host has
  // kMaxShards already.
  std::optional<ShardId> OpenShard(size_t host);
  // From now on the shard drops what it gets. What it has sent still arrives.
  void Close(ShardId shard);
  // Opens the first shard again. Returns false unless there is such a host, and it was closed.
  bool Reopen(size_t host) {
    return host < hosts_.size() && std::exchange(hosts_[host].first.closed, false);
  }
  void SetPaused(size_t host, bool paused);
  bool paused(size_t host) const { return hosts_[host].paused; }
  void SetTap(std::function<void(SimPacket&)> tap);

  // As the members of SimNetwork.
  absl::Status ChangeLinks(const SimLinks& links, const SimLinkChange& change);
  double WorkingGbps(const SimLinks& links);
  const SimStatistics& statistics() const { return statistics_; }
  std::array<size_t, kMaxPlanes> TakePeakQueueBytes();

  // Whether any shard of the host can take datagrams now.
  bool CanReceive(size_t host) const;
  // When the shard can take the datagrams that it has, or now if PortsChanged().
  Time ReceiveDeadline(ShardId shard) const {
    const Listener& listener = At(shard);
    if (listener.ports_changed) return now_;
    return paused(shard.host) ? kNever : std::max(now_, listener.ReadableAt());
  }

  // Whether the host's links have changed since the shard last took their state.
  bool PortsChanged(ShardId shard) const { return At(shard).ports_changed; }
  PortStatus TakePorts(ShardId shard);

  // As the members of Provider.
  void Send(ShardId shard, const Datagram& datagram);
  std::span<const Datagram> Receive(ShardId shard);
  std::vector<Endpoint> TakeClosedPorts(ShardId shard) {
    return std::exchange(At(shard).closed_ports, {});
  }
  void AddCounters(ShardId shard, Counters& counters) const;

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
    uint8_t from_instance = 0;
    uint8_t to_instance = 0;
    Stop stop : 4 = Stop::kHost;
    Direction direction : 4 = Direction::kUp;
    float loss_survived = 0;
    std::vector<std::byte> bytes;
  };

  // What each shard has of its own.
  struct Listener {
    Time ReadableAt() const { return inbox.empty() ? kNever : busy_until; }

    std::deque<Packet*> inbox;
    size_t inbox_bytes = 0;
    Time busy_until = Time::min();  // With the last burst, at SimOptions::receive_gbps.
    // What the last Receive() returned, and the packets behind it.
    std::vector<Datagram> burst;
    std::vector<Packet*> lent;
    std::vector<Endpoint> closed_ports;  // Of other hosts.
    uint64_t send_drops = 0;
    uint64_t receive_overflows = 0;
    bool closed = false;
    bool ports_changed = false;
  };

  struct Host {
    // The first shard stands for any instance that the host has never had. So a host that is worked
    // by hand may use any QP numbers.
    Listener& At(size_t instance) {
      return instance == 0 || instance > further.size() ? first : *further[instance - 1];
    }
    const Listener& At(size_t instance) const { return const_cast<Host*>(this)->At(instance); }

    Listener first;
    std::vector<std::unique_ptr<Listener>> further;  // From instance 1 on, closed ones included.
    size_t in_inboxes = 0;                           // The datagrams of all of them.
    bool paused = false;
    bool woken = false;
  };

  Listener& At(ShardId shard) { return hosts_[shard.host].At(shard.instance); }
  const Listener& At(ShardId shard) const { return hosts_[shard.host].At(shard.instance); }

  Packet* NewPacket(size_t bytes);
  void Recycle(Packet* packet);
  void TakeBack(Listener& listener);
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
