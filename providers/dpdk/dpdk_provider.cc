#include "providers/dpdk/dpdk_provider.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "providers/dpdk/eal.h"
#include "providers/dpdk/plane.h"
#include "providers/dpdk/pool.h"
#include "providers/dpdk/slots.h"

namespace metaroce {
namespace dpdk {
namespace {

using Planes = std::vector<std::unique_ptr<Plane>>;
using Ports = std::vector<std::unique_ptr<Port>>;

constexpr size_t kBurstDatagrams = 16;
constexpr Duration kTickInterval = std::chrono::milliseconds(5);
constexpr Duration kCarrierPatience = std::chrono::seconds(10);
// The preamble, the checksum and the gap between frames.
constexpr size_t kWireBytes = 8 + 4 + 12;
// Enough for IPv6, UDP and any MetaRoCE headers.
constexpr uint32_t kRoomForHeaders = 128;
constexpr uint32_t kLeastPayload = 256;
// What the engine takes a waiting datagram to need, at the least.
constexpr size_t kBytesPerRingEntry = 4096;

// A peer checks the name, so it is that of the framing: over UDP we are the provider udp's equal.
const char* NameOf(Encapsulation encapsulation) {
  if (encapsulation == Encapsulation::kUdp) return "udp";
  return encapsulation == Encapsulation::kEsun ? "esun" : "ethernet";
}

ProviderInfo Declare(const Planes& planes, const Config& config) {
  const bool direct = config.encapsulation == Encapsulation::kEthernet;
  const auto share = static_cast<uint32_t>(config.source_ports / planes.size());
  ProviderInfo info = {.name = NameOf(config.encapsulation),
                       .max_pdu = kBufferBytes,
                       .has_mcrc = !direct,
                       .min_pdu = planes[0]->framer().min_pdu(),
                       .entropy_values = direct ? 1 : std::clamp(share, 1U, kSourcePorts),
                       .burst_datagrams = kBurstDatagrams};
  size_t ring = SIZE_MAX;
  for (const auto& plane : planes) {
    const size_t headers = plane->framer().header_bytes();
    info.planes.push_back(plane->framer().self());
    info.max_pdu = std::min(info.max_pdu, plane->port().mtu() + kEthernetHeaderBytes - headers);
    info.frame_overhead = std::max(info.frame_overhead, headers + kWireBytes);
    ring = std::min<size_t>(ring, plane->port().receive_ring());
  }
  info.reports_closed_ports = config.encapsulation == Encapsulation::kUdp;
  info.burst_bytes = kBurstDatagrams * info.max_pdu;
  // All may come on one plane, and acks share its ring.
  info.receive_capacity_bytes = std::max<size_t>(ring * 3 / 4, 1) * kBytesPerRingEntry;
  return info;
}

class DpdkProvider final : public Provider {
 public:
  DpdkProvider(Planes planes, std::unique_ptr<Slots> slots, const Config& config)
      : planes_(std::move(planes)),
        slots_(std::move(slots)),
        has_ip_(config.encapsulation == Encapsulation::kUdp),
        peer_port_(config.peer_port),
        info_(Declare(planes_, config)),
        outbox_(slots_->starts(), info_.max_pdu) {
    Tick({});
  }
  ~DpdkProvider() override { FreeFrames(); }

  const ProviderInfo& info() const override { return info_; }
  const PortStatus& ports() const override { return ports_; }
  Outbox& outbox() override { return outbox_; }

  void Send(Time now, std::span<const Datagram> datagrams) override {
    for (const Datagram& datagram : datagrams) {
      Route route = datagram.route;
      const bool fits = route.plane < planes_.size() && datagram.bytes.size() <= info_.max_pdu;
      rte_mbuf* buffer = fits ? slots_->Take(datagram.bytes) : nullptr;
      if (buffer == nullptr) {
        ++drops_;
        continue;
      }
      route.entropy %= info_.entropy_values;
      planes_[route.plane]->Send(now, buffer, route);
    }
    for (const auto& plane : planes_) plane->Flush();
    slots_->Refill();
  }

  // A burst comes from one plane, and they take turns.
  std::span<const Datagram> Receive(Time now) override {
    if (now >= next_tick_) Tick(now);
    size_t count = 0;
    for (size_t i = 0; i < planes_.size() && count == 0; ++i) {
      FreeFrames();
      if (++turn_ >= planes_.size()) turn_ = 0;
      Plane& plane = *planes_[turn_];
      frame_count_ = plane.Receive(frames_);
      for (const rte_mbuf* frame : std::span(frames_).first(frame_count_)) {
        const std::optional<Datagram> datagram = plane.Accept(now, frame, closed_);
        if (!datagram) continue;
        received_[count] = *datagram;
        received_[count++].route.plane = turn_;
      }
    }
    return std::span(received_).first(count);
  }

  std::span<const Endpoint> TakeClosedPorts() override { return closed_.Take(); }

  absl::Status CheckPeer(size_t plane, const Endpoint& peer) const override {
    if (plane < planes_.size()) return planes_[plane]->CheckReach(peer);
    return absl::InvalidArgumentError(
        absl::StrCat("there is no plane ", plane, "; this device has 0 to ", planes_.size() - 1));
  }

  Endpoint ListenerOf(const Endpoint& source, uint8_t instance) const override {
    const uint32_t ours = info_.planes[0].port;
    if (!has_ip_) return {source.host, ours};
    return {source.host, peer_port_ != 0 ? peer_port_ : ours + instance};
  }

  std::string Describe(const Endpoint& endpoint) const override {
    const std::optional<MacAddress> mac = has_ip_ ? std::nullopt : ToMac(endpoint.host);
    return mac ? ToString(*mac) : FormatIpEndpoint(endpoint);
  }

  void AddCounters(Counters& counters) const override {
    counters.send_drops += drops_;
    for (const auto& plane : planes_) {
      counters.send_drops += plane->drops();
      counters.receive_overflows += plane->port().Overflows();
    }
  }

 private:
  void Tick(Time now) {
    next_tick_ = now + kTickInterval;
    for (size_t i = 0; i < planes_.size(); ++i) {
      const LinkState link = planes_[i]->Tick(now);
      ports_.up = link.up ? ports_.up | 1U << i : ports_.up & ~(1U << i);
      ports_.mbps[i] = link.mbps;
    }
  }

  void FreeFrames() {
    if (frame_count_ > 0) rte_pktmbuf_free_bulk(frames_.data(), std::exchange(frame_count_, 0));
  }

  Planes planes_;
  std::unique_ptr<Slots> slots_;
  bool has_ip_;
  uint32_t peer_port_;
  ProviderInfo info_;
  Outbox outbox_;
  PortStatus ports_;
  Time next_tick_;
  uint8_t turn_ = 0;
  // What `received_` points into.
  std::array<rte_mbuf*, Port::kMaxBurst> frames_ = {};
  size_t frame_count_ = 0;
  std::array<Datagram, Port::kMaxBurst> received_;
  ClosedPorts closed_;
  uint64_t drops_ = 0;
};

absl::StatusOr<std::vector<PlaneName>> ParsePlaneNames(const Config& config) {
  if (config.planes.empty() || config.planes.size() > kMaxPlanes) {
    return absl::InvalidArgumentError(
        absl::StrCat("the provider 'dpdk' needs 1 to ", kMaxPlanes,
                     " planes; name them as in METAROCE_PLANES=0000:3b:00.0=10.0.1.2/24@10.0.1.1"));
  }
  std::vector<PlaneName> names;
  for (const std::string& text : config.planes) {
    METAROCE_ASSIGN_OR_RETURN(PlaneName name, ParsePlaneName(text, config.encapsulation));
    names.push_back(std::move(name));
  }
  return names;
}

absl::StatusOr<Ports> OpenPorts(std::span<const PlaneName> names, const Config& config) {
  const bool has_ip = config.encapsulation == Encapsulation::kUdp;
  Ports ports;
  for (const PlaneName& name : names) {
    const PortOptions options = {.mtu = config.transport.mtu + kRoomForHeaders,
                                 .least_mtu = kLeastPayload + kRoomForHeaders,
                                 .checksum_offload = has_ip && config.offload,
                                 .multicast = has_ip && !IsIpv4(name.address)};
    METAROCE_ASSIGN_OR_RETURN(auto port, Port::Open(name.port, options));
    ports.push_back(std::move(port));
  }
  // A NIC that has just been started may negotiate for longer than a QP waits.
  const Time end = std::chrono::steady_clock::now() + kCarrierPatience;
  for (const auto& port : ports) {
    while (port->physical() && !port->link().up && std::chrono::steady_clock::now() < end) {
      std::this_thread::sleep_for(kTickInterval);
    }
  }
  return ports;
}

// Its buffers hold the largest frame and no more: memif frees larger ones singly, at a lock each.
absl::StatusOr<rte_mempool*> TransmitPool(const Ports& ports) {
  // A burst that a plane sent to itself stays with the engine until the next Receive().
  uint32_t count = Slots::kCount + Port::kMaxBurst + 1;
  uint32_t mtu = 0;
  for (const auto& port : ports) {
    count += Plane::kMaxBuffers + port->transmit_ring();
    mtu = std::max(mtu, port->mtu());
  }
  return FindOrMakePool(absl::StrCat("tx", ports[0]->id()), count, mtu + kEthernetHeaderBytes,
                        ports[0]->socket());
}

absl::StatusOr<std::unique_ptr<Provider>> OpenAlone(const Config& config) {
  METAROCE_ASSIGN_OR_RETURN(std::vector<PlaneName> names, ParsePlaneNames(config));
  std::vector<std::string> port_names;
  port_names.reserve(names.size());
  for (const PlaneName& name : names) port_names.push_back(name.port);
  METAROCE_RETURN_IF_ERROR(JoinEal(config.dpdk_args, port_names));
  METAROCE_ASSIGN_OR_RETURN(Ports ports, OpenPorts(names, config));

  METAROCE_ASSIGN_OR_RETURN(rte_mempool * pool, TransmitPool(ports));
  Planes planes;
  size_t header_bytes = 0;
  for (size_t i = 0; i < ports.size(); ++i) {
    planes.push_back(std::make_unique<Plane>(names[i], std::move(ports[i]), config, pool));
    header_bytes = std::max(header_bytes, planes[i]->framer().header_bytes());
  }
  auto slots = std::make_unique<Slots>(pool, header_bytes);
  if (!slots->filled()) {
    return absl::ResourceExhaustedError(
        "the ports have kept the buffers of earlier devices; start the program again");
  }
  return std::make_unique<DpdkProvider>(std::move(planes), std::move(slots), config);
}

}  // namespace
}  // namespace dpdk

absl::StatusOr<std::unique_ptr<Provider>> OpenDpdkProvider(const Config& config) {
  static std::mutex opening;
  const std::lock_guard hold(opening);
  return dpdk::OpenAlone(config);
}

}  // namespace metaroce
