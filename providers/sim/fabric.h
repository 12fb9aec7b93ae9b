// A network in virtual time. Each plane is one store-and-forward switch with a link to every host:
//
//   Send -> sender's link -> half the delay -> switch queue -> receiver's link -> the rest -> inbox
//
// A link carries one datagram at a time, so its whole state is the time at which it falls idle. The
// length of a queue is how far ahead that time lies.

#ifndef METAROCE_PROVIDERS_SIM_FABRIC_H_
#define METAROCE_PROVIDERS_SIM_FABRIC_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <queue>
#include <span>
#include <tuple>
#include <vector>

#include "absl/status/status.h"
#include "metaroce/address.h"
#include "metaroce/counters.h"
#include "metaroce/provider.h"
#include "metaroce/sim.h"
#include "metaroce/time.h"

namespace metaroce::sim {

// One host's attachment to one plane.
struct Port {
  size_t host = 0;
  size_t plane = 0;
};

Endpoint ToEndpoint(Port port);
// Nothing if `endpoint` is no address of a simulated network.
std::optional<Port> ToPort(const Endpoint& endpoint);

absl::Status CheckOptions(const SimOptions& options);

class Fabric {
 public:
  // Options that fail CheckOptions() are brought into range.
  explicit Fabric(const SimOptions& options);

  const SimOptions& options() const { return options_; }
  size_t hosts() const { return hosts_.size(); }
  Time now() const { return now_; }

  size_t AddHost();
  // From now on the host drops what it gets. What it has sent still arrives.
  void Close(size_t host);
  void SetPaused(size_t host, bool paused);
  bool paused(size_t host) const { return hosts_[host].paused; }
  void SetTap(std::function<void(SimPacket&)> tap);

  // As the members of Provider.
  void Send(size_t host, const Datagram& datagram);
  std::span<const Datagram> Receive(size_t host);
  bool CanReceive(size_t host) const { return !paused(host) && !hosts_[host].inbox.empty(); }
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
  struct Packet {
    std::vector<std::byte> bytes;
    Route route;  // As the receiver sees it.
    size_t to_host = 0;
    bool switched = false;
  };

  struct Event {
    Time time;
    uint64_t order;  // Keeps simultaneous events first in, first out.
    Packet* packet;

    bool operator>(const Event& other) const {
      return std::tie(time, order) > std::tie(other.time, other.order);
    }
  };

  struct Link {
    Time up_idle_at = Time::min();
    Time down_idle_at = Time::min();
  };

  struct Host {
    std::vector<Link> links;
    std::deque<Packet*> inbox;
    size_t inbox_bytes = 0;
    // What the last Receive() returned, and the packets behind it.
    std::vector<Datagram> burst;
    std::vector<Packet*> lent;
    uint64_t send_drops = 0;
    uint64_t receive_overflows = 0;
    bool closed = false;
    bool paused = false;
    bool woken = false;
  };

  Packet* NewPacket();
  void TakeBack(Host& host);
  SimPacket ShowToTap(SimPacket seen, Packet& packet);
  void Schedule(Time time, Packet* packet) { events_.push({time, next_order_++, packet}); }
  // Each returns whether it kept the packet.
  bool Switch(Packet& packet);
  bool Deliver(Packet& packet);
  Duration TimeOnLink(size_t bytes) const;

  SimOptions options_;
  Time now_;
  std::deque<Host> hosts_;  // A tap may add one while another is sending.
  std::vector<size_t> woken_;
  std::shared_ptr<std::function<void(SimPacket&)>> tap_;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  uint64_t next_order_ = 0;
  std::deque<Packet> packets_;
  std::vector<Packet*> spare_;
};

}  // namespace metaroce::sim

#endif  // METAROCE_PROVIDERS_SIM_FABRIC_H_
