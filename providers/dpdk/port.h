// One ethdev port, with a receive and a transmit queue for each shard. It belongs to one device at
// a time, and is stopped but never closed, so that the next device can start it again.
//
// A NIC steers each shard's UDP port to its queue, and all else to queue 0. On memif a transmit
// queue is the peer's receive queue of the same number, so there the sender steers. A
// bifurcated NIC gives us only the shards' datagrams, and all else to the kernel.
#ifndef METAROCE_PROVIDERS_DPDK_PORT_H_
#define METAROCE_PROVIDERS_DPDK_PORT_H_

#include <rte_ethdev.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/net/link_thread.h"
#include "providers/dpdk/bounded_lock.h"
#include "providers/dpdk/driver.h"
#include "providers/dpdk/headers.h"
#include "providers/dpdk/interrupt_gate.h"
#include "providers/dpdk/kernel_link.h"
#include "providers/dpdk/steering.h"

namespace metaroce::dpdk {

struct PortOptions {
  // It is lowered to what the port carries, but that must be `least_mtu` or more.
  uint32_t mtu = 0;
  uint32_t least_mtu = 0;
  bool checksum_offload = false;
  // How many shards would like queues.
  uint16_t queues = 1;
  // The port fills in the MAC address.
  Destination ours = {};
};

struct alignas(8) LinkState {
  bool up = false;
  uint32_t mbps = 0;  // 0 unless the port is physical.
};

// For an error message: the ports that there are, or how to get one.
std::string PortChoices();

class Port {
 public:
  // The most that one Receive() may be asked for.
  static constexpr size_t kMaxBurst = 32;

  // One thread at a time may open a port. Each queue then serves one thread at a time, and any
  // thread may make the other calls, none of which waits for the NIC.
  static absl::StatusOr<std::unique_ptr<Port>> Open(const std::string& name,
                                                    const PortOptions& options);
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port();

  uint16_t id() const { return id_; }
  int socket() const { return rte_eth_dev_socket_id(id_); }
  const MacAddress& mac() const { return ours_.mac; }
  uint32_t mtu() const { return sizes_.mtu; }
  // As many as were asked for, or fewer.
  uint16_t queues() const { return queues_; }
  bool sender_steers() const { return traits_.memif && queues_ > 1; }
  bool physical() const { return traits_.physical; }
  bool offloads_checksums() const { return offloads_checksums_; }
  // How many frames can wait to be received.
  uint32_t receive_ring() const {
    return traits_.own_ring > 0 ? traits_.own_ring : receive_ring_ / sizes_.segments;
  }
  // How many sent buffers the driver may keep.
  uint32_t transmit_ring() const { return traits_.own_ring > 0 ? 0 : transmit_ring_; }

  LinkState ReadLink() const;
  // Frames lost to a full ring since the port was opened, where the driver counts them.
  uint64_t Overflows() const;

  size_t Receive(uint16_t queue, std::span<rte_mbuf*> frames);
  // Returns how many it took, from the front. If sender_steers(), any thread may use any queue.
  size_t Transmit(uint16_t queue, std::span<rte_mbuf*> frames);

  // If sender_steers(), the queue that leads to the peer's shard on this UDP port.
  uint16_t QueueTo(uint32_t udp_port) const {
    const uint32_t shard = udp_port - ours_.udp_port;
    return shard < connected_queues_.load(std::memory_order_relaxed) ? shard : 0;
  }
  // To be shown each frame that is not a datagram.
  void Notice(std::span<const std::byte> frame);
  // Where ARP, neighbour discovery and ICMP arrive, if not on queue 0. For that queue's thread.
  const KernelLink* control_link() const {
    return traits_.bifurcated && ours_.has_ip() ? &*kernel_ : nullptr;
  }

 private:
  Port(std::string name, uint16_t id, uint64_t owner);

  absl::Status Prepare(const PortOptions& options);
  absl::Status ShareWithKernel();
  absl::Status CannotShare(const absl::Status& cause, const char* action) const;
  absl::Status ChooseMtu(uint32_t wanted, uint32_t least);
  absl::Status SetUpQueues(uint16_t receive_queues);
  absl::Status Configure(const PortOptions& options, uint16_t queues);
  absl::Status Start();
  absl::Status StartSteering(const PortOptions& options);
  absl::Status ConnectMemif();
  void AnnounceQueues();
  absl::Status Watch();
  LinkState QueryLink() const;
  uint64_t QueryOverflows() const;
  void Stop();
  bool IsConnected(uint16_t queue) const {
    return queue == 0 || queue < connected_queues_.load(std::memory_order_relaxed);
  }
  absl::Status Check(int result, const char* action) const;
  std::shared_lock<std::shared_mutex> Enter() const;

  std::string name_;
  uint16_t id_;
  uint64_t owner_;
  DriverTraits traits_;
  Destination ours_;
  FrameSizes sizes_;
  uint16_t receive_ring_ = 2048;
  uint16_t transmit_ring_ = 1024;
  uint16_t queues_ = 1;
  // Which of DriverTraits::spread_queues was read last.
  uint16_t spread_turn_ = 0;
  // The queues that may be used now. A memif server has those that its client has brought, and the
  // driver would take any other for queue 0.
  std::atomic<uint16_t> connected_queues_ = 1;
  std::vector<BoundedLock> transmit_locks_;
  std::unique_ptr<Steering> steering_;
  bool offloads_checksums_ = false;
  bool started_ = false;
  bool made_promiscuous_ = false;
  uint64_t earlier_overflows_ = 0;
  std::optional<KernelLink> kernel_;
  std::unique_ptr<InterruptGate> gate_;
  // What `thread_` has last read, on a port that has one.
  std::atomic<LinkState> link_;
  std::atomic<uint64_t> overflows_ = 0;
  std::unique_ptr<LinkThread> thread_;
};

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_PORT_H_
