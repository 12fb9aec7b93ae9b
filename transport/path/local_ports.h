#ifndef METAROCE_TRANSPORT_PATH_LOCAL_PORTS_H_
#define METAROCE_TRANSPORT_PATH_LOCAL_PORTS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "metaroce/provider.h"
#include "metaroce/time.h"
#include "transport/path/link_queue.h"

namespace metaroce::transport {

// Bit i stands for port i, which is plane i of a device.
using PortSet = uint16_t;

inline constexpr PortSet kAllPorts = 0xffff;

inline PortSet PortBit(size_t port) { return static_cast<PortSet>(1U << port); }

// The ports of a device (§7.5): which are ready to transmit (§7.5.5), and which are busy.
//
// A NIC takes its next packet when the link falls idle. Software hands over packets at once, and
// they would queue where no other plane can take them and no other QP can pass. So where a link's
// rate is known, the length of its queue is estimated here. A port whose queue is longer than
// ProviderInfo::transmit_ahead is busy, and gets no new data.
//
// The shards of a device share those queues. Whichever comes first could take all the room each
// time, so a port is not busy for a shard until that has added its even share of a refill.
class LocalPorts {
 public:
  // `link_gbps` replaces the rates that the provider reports, unless it is 0.
  LocalPorts(const Provider& provider, double link_gbps, LinkQueues& queues, size_t shard);

  uint32_t count() const { return count_; }
  PortSet up() const { return status_.up & all_; }
  PortSet drained() const { return drained_; }
  PortSet ready() const { return up() & ~drained_; }
  // The active port set for acks (§8.5.7). A device with a single port reports none.
  uint16_t active_set() const { return count_ > 1 ? ready() : 0; }
  // The total rate of these ports, or 0 unless the rate of each is known.
  double Gbps(PortSet ports) const;

  bool HasChanged() const { return reported_ != status_; }
  void Update();
  // Whether the plane exists and, if it is to be drained, whether another is in service.
  absl::Status CheckDrain(size_t plane, bool drained) const;
  void SetDrained(size_t port, bool drained);

  bool paced() const { return paced_; }
  PortSet busy() const { return busy_; }
  void OnSent(Time now, size_t port, size_t bytes, size_t packets = 1);
  void OnSent(Time now, std::span<const Datagram> datagrams);
  // Clears the busy mark of each port whose queue has become short enough.
  void Advance(Time now);
  // When the first of `ports` that is busy will be free.
  Time FreeAt(PortSet ports) const;

 private:
  struct Port {
    double gbps = 0;
    double spare_ns = 0;  // The fraction of a nanosecond that the queue has not been told of.
    Duration added = Duration::zero();  // By this shard, since the port was last busy.
    Time free_at = {};                  // While it is busy.
  };

  const ProviderInfo& info_;
  const PortStatus& reported_;
  LinkQueues& queues_;
  size_t shard_;
  double link_gbps_;
  uint32_t count_;
  PortSet all_;
  PortStatus status_;
  PortSet drained_ = 0;
  PortSet busy_ = 0;
  bool paced_ = false;
  std::array<Port, kMaxPlanes> ports_ = {};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_PATH_LOCAL_PORTS_H_
