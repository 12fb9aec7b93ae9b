// One shard's use of a port with an address: it frames what it sends, finds the next hop, and
// answers ARP and neighbour solicitations.
#ifndef METAROCE_PROVIDERS_DPDK_PLANE_H_
#define METAROCE_PROVIDERS_DPDK_PLANE_H_

#include <rte_mbuf.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "base/net/closed_ports.h"
#include "metaroce/config.h"
#include "metaroce/provider.h"
#include "providers/dpdk/frames.h"
#include "providers/dpdk/neighbours.h"
#include "providers/dpdk/plane_name.h"
#include "providers/dpdk/port.h"
#include "providers/dpdk/relay.h"
#include "providers/dpdk/transmit_queue.h"

namespace metaroce::dpdk {

class Plane {
 public:
  // Frames that wait for a neighbour's answer, and those that the plane has sent to itself. Each
  // bound covers a QP's first window.
  static constexpr size_t kMaxUnresolved = 256;
  static constexpr size_t kMaxLooped = 256;
  // All the sent buffers that a plane may keep, beside those of its port.
  static constexpr size_t kMaxBuffers =
      kMaxUnresolved + kMaxLooped + TransmitQueue::kMaxHeld + Port::kMaxBurst;

  // `pool` is for ARP and neighbour discovery. The port and the relay must outlive the plane.
  Plane(PlaneName name, Port& port, uint8_t index, uint16_t shard, Relay& relay,
        const Config& config, rte_mempool* pool);
  Plane(const Plane&) = delete;
  Plane& operator=(const Plane&) = delete;
  ~Plane();

  const Port& port() const { return port_; }
  const Framer& framer() const { return framer_; }
  uint64_t drops() const { return drops_ + transmit_.drops(); }
  // When Poll() is due, for frames that a full ring holds back.
  Time deadline() const { return transmit_.deadline(); }
  absl::Status CheckReach(const Endpoint& peer) const;

  // Takes a buffer that holds a PDU. It leaves by the next Flush().
  void Send(Time now, rte_mbuf* buffer, const Route& route);
  void Flush(Time now);

  // Sends what was held back, and reads what has come through the kernel.
  void Poll(Time now, ClosedPorts& closed) {
    transmit_.Retry(now);
    if (now >= next_control_read_) ReadControlLink(now, closed);
  }

  // The caller frees the frames, and gives each to Accept().
  size_t Receive(std::span<rte_mbuf*, Port::kMaxBurst> frames);
  std::optional<Datagram> Accept(Time now, rte_mbuf* frame, ClosedPorts& closed);

  // Enters the sender, and sends the frames that were waiting for its address.
  void Learn(Time now, const Resolution& message);

  // To be called every few milliseconds.
  LinkState Tick(Time now);

 private:
  struct Unresolved {
    rte_mbuf* frame;
    uint16_t queue;
    IpAddress next_hop;
    Time expiry;
  };

  void SendByIp(Time now, rte_mbuf* buffer, const Route& route);
  void Wrap(rte_mbuf* buffer, const Route& route, const MacAddress& to, bool offload) const;
  void ReadControlLink(Time now, ClosedPorts& closed);
  void AcceptControl(Time now, std::span<const std::byte> frame, ClosedPorts& closed);
  void Resolve(Time now, const Resolution& message);
  void Ask(Time now, const IpAddress& ip);
  uint16_t QueueTo(uint32_t udp_port) const {
    return sender_steers_ ? port_.QueueTo(udp_port) : shard_;
  }
  void Enqueue(Time now, rte_mbuf* frame, uint16_t queue);
  void Drop(rte_mbuf* frame);
  void DropOldestUnresolved();

  PlaneName name_;
  Port& port_;
  uint8_t index_;
  uint16_t shard_;
  Relay& relay_;
  bool sender_steers_;
  uint32_t first_udp_port_;
  bool has_ip_;
  Station self_;
  Framer framer_;
  rte_mempool* pool_;
  Neighbours neighbours_;
  // The last peer by IP since Flush(), with its next hop's MAC address. A burst needs one look-up.
  std::optional<Station> recent_;
  bool up_ = false;
  std::vector<rte_mbuf*> outgoing_;
  uint16_t outgoing_queue_ = 0;
  TransmitQueue transmit_;
  Time next_control_read_;
  std::deque<Unresolved> unresolved_;
  std::vector<rte_mbuf*> looped_;
  bool port_has_turn_ = false;
  uint64_t drops_ = 0;
};

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_PLANE_H_
