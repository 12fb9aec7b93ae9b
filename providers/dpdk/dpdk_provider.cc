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
#include "base/big_endian.h"
#include "base/net/psp_header.h"
#include "base/status.h"
#include "providers/dpdk/eal.h"
#include "providers/dpdk/plane.h"
#include "providers/dpdk/pool.h"
#include "providers/dpdk/relay.h"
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

// A peer checks the name, so it is that of the framing: over UDP it is the same as the provider
// udp's.
const char* NameOf(Encapsulation encapsulation) {
  if (encapsulation == Encapsulation::kUdp) return "udp";
  return encapsulation == Encapsulation::kEsun ? "esun" : "ethernet";
}

// What the shards of one device share.
struct SharedPorts {
  Config config;
  std::vector<PlaneName> names;
  Ports ports;
  std::unique_ptr<Relay> relay;
  uint16_t next_shard = 1;  // Under OpeningMutex().
};

absl::StatusOr<std::unique_ptr<Provider>> OpenQueues(const std::shared_ptr<SharedPorts>& shared,
                                                     uint16_t shard);

// DPDK's ports and pools are found and made by one thread at a time.
std::mutex& OpeningMutex() {
  static auto* const kMutex = new std::mutex;
  return *kMutex;
}

ProviderInfo Declare(const Planes& planes, const SharedPorts& shared, uint16_t shard) {
  const Config& config = shared.config;
  const bool direct = config.encapsulation == Encapsulation::kEthernet;
  const auto share = static_cast<uint32_t>(config.source_ports / planes.size());
  ProviderInfo info = {.name = NameOf(config.encapsulation),
                       .instance = static_cast<uint8_t>(shard),
                       .max_pdu = kBufferBytes,
                       .has_mcrc = !direct,
                       .min_pdu = planes[0]->framer().min_pdu(),
                       .entropy_values = direct ? 1 : std::clamp(share, 1U, kSourcePorts),
                       .burst_datagrams = kBurstDatagrams,
                       .max_shards = shared.relay->shards()};
  size_t ring = SIZE_MAX;
  for (const auto& plane : planes) {
    const size_t headers = plane->framer().header_bytes();
    info.planes.push_back(plane->framer().self());
    info.max_pdu = std::min(info.max_pdu, plane->port().mtu() + kEthernetHeaderBytes - headers);
    info.frame_overhead = std::max(info.frame_overhead, headers + kWireBytes);
    ring = std::min<size_t>(ring, plane->port().receive_ring());
  }
  info.paths_may_be_narrower = true;
  info.reports_closed_ports = config.encapsulation == Encapsulation::kUdp;
  info.burst_bytes = kBurstDatagrams * info.max_pdu;
  // All may come on one plane, and acks share its ring.
  info.receive_capacity_bytes = std::max<size_t>(ring * 3 / 4, 1) * kBytesPerRingEntry;
  return info;
}

class DpdkProvider final : public Provider {
 public:
  DpdkProvider(std::shared_ptr<SharedPorts> shared, uint16_t shard, Planes planes,
               std::unique_ptr<Slots> slots)
      : shared_(std::move(shared)),
        mailbox_(shared_->relay->Open(shard)),
        planes_(std::move(planes)),
        slots_(std::move(slots)),
        has_ip_(shared_->config.encapsulation == Encapsulation::kUdp),
        info_(Declare(planes_, *shared_, shard)),
        outbox_(slots_->starts(), info_.max_pdu) {
    Tick({});
  }
  ~DpdkProvider() override { FreeFrames(); }

  const ProviderInfo& info() const override { return info_; }
  absl::StatusOr<std::unique_ptr<Provider>> OpenShard() override {
    const std::lock_guard hold(OpeningMutex());
    if (shared_->next_shard == info_.max_shards) {
      return absl::ResourceExhaustedError("the ports have no more queues");
    }
    METAROCE_ASSIGN_OR_RETURN(auto shard, OpenQueues(shared_, shared_->next_shard));
    ++shared_->next_shard;
    return shard;
  }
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
    for (const auto& plane : planes_) plane->Flush(now);
    slots_->Refill();
  }

  // A burst comes from one plane, and they take turns.
  std::span<const Datagram> Receive(Time now) override {
    if (now >= next_tick_) Tick(now);
    for (const auto& plane : planes_) plane->Poll(now, closed_);
    // The mailbox has at most every other turn.
    if (!std::exchange(mailbox_went_last_, false) && !mailbox_.empty()) [[unlikely]] {
      mailbox_went_last_ = true;
      ReadMailbox(now);
      if (!passed_.empty()) return passed_;
    }
    size_t count = 0;
    for (size_t i = 0; i < planes_.size() && count == 0; ++i) {
      FreeFrames();
      if (++turn_ >= planes_.size()) turn_ = 0;
      Plane& plane = *planes_[turn_];
      frame_count_ = plane.Receive(frames_);
      for (rte_mbuf* frame : std::span(frames_).first(frame_count_)) {
        const std::optional<Datagram> datagram = plane.Accept(now, frame, closed_);
        if (!datagram || (passes_datagrams_ && PassToItsShard(*datagram))) continue;
        received_[count] = *datagram;
        received_[count++].route.plane = turn_;
      }
    }
    return std::span(received_).first(count);
  }

  Time deadline() const override {
    if (!mailbox_.empty()) return Time();
    Time earliest = kNever;
    for (const auto& plane : planes_) earliest = std::min(earliest, plane->deadline());
    return earliest;
  }

  std::span<const Endpoint> TakeClosedPorts() override { return closed_.Take(); }

  absl::Status CheckPeer(size_t plane, const Endpoint& peer) const override {
    if (plane < planes_.size()) return planes_[plane]->CheckReach(peer);
    return absl::InvalidArgumentError(
        absl::StrCat("there is no plane ", plane, "; this device has 0 to ", planes_.size() - 1));
  }

  Endpoint ListenerOf(const Endpoint& source, uint8_t instance) const override {
    if (!has_ip_) return {source.host, info_.planes[0].port};
    const Config& config = shared_->config;
    return {source.host, config.peer_port != 0 ? config.peer_port : config.udp_port + instance};
  }

  std::string Describe(const Endpoint& endpoint) const override {
    const std::optional<MacAddress> mac = has_ip_ ? std::nullopt : ToMac(endpoint.host);
    return mac ? ToString(*mac) : FormatIpEndpoint(endpoint);
  }

  void AddCounters(Counters& counters) const override {
    counters.send_drops += drops_;
    for (const auto& plane : planes_) {
      counters.send_drops += plane->drops();
      // A port has one count for all its queues.
      if (info_.instance == 0) counters.receive_overflows += plane->port().Overflows();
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

  void ReadMailbox(Time now) {
    mail_ = mailbox_.Take();
    passed_.clear();
    for (Relay::Message& message : mail_) {
      if (!message.datagram.empty()) passed_.push_back({message.datagram, message.route});
      if (message.resolution) planes_[message.plane]->Learn(now, *message.resolution);
      if (message.closed_port) closed_.Add(*message.closed_port);
    }
  }

  // For one that has come from the device itself, or from a memif with fewer queues. In the clear,
  // the engine forwards it.
  bool PassToItsShard(const Datagram& datagram) {
    BigEndianReader udp(datagram.bytes.data() - kUdpHeaderBytes);
    udp.Skip(sizeof(uint16_t));
    const size_t shard = udp.Get<uint16_t>() - shared_->config.udp_port;
    if (shard == info_.instance) return false;
    Relay::Message message = {.datagram = {datagram.bytes.begin(), datagram.bytes.end()},
                              .route = datagram.route};
    message.route.plane = turn_;
    shared_->relay->Pass(shard, std::move(message));
    return true;
  }

  void FreeFrames() {
    if (frame_count_ > 0) rte_pktmbuf_free_bulk(frames_.data(), std::exchange(frame_count_, 0));
  }

  const std::shared_ptr<SharedPorts> shared_;
  Relay::Mailbox& mailbox_;
  Planes planes_;
  std::unique_ptr<Slots> slots_;
  bool has_ip_;
  bool passes_datagrams_ = has_ip_ && !shared_->config.psp_key_file.empty();
  ProviderInfo info_;
  Outbox outbox_;
  PortStatus ports_;
  Time next_tick_;
  uint8_t turn_ = 0;
  // What `received_` points into.
  std::array<rte_mbuf*, Port::kMaxBurst> frames_ = {};
  size_t frame_count_ = 0;
  std::array<Datagram, Port::kMaxBurst> received_;
  std::vector<Relay::Message> mail_;  // What `passed_` points into.
  std::vector<Datagram> passed_;
  bool mailbox_went_last_ = false;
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

// A queue must be set up, with its receive buffers, before its port starts, and each shard polls on
// a core. So there is one unless `threads` asks for more. Only a UDP port tells shards apart.
uint16_t QueuesWanted(const Config& config) {
  if (config.encapsulation != Encapsulation::kUdp || config.udp_port > kLastUdpPort) return 1;
  return std::clamp(config.threads, 1U, std::min(kMaxShards, kLastUdpPort + 1 - config.udp_port));
}

absl::StatusOr<Ports> OpenPorts(std::span<const PlaneName> names, const Config& config) {
  const bool has_ip = config.encapsulation == Encapsulation::kUdp;
  const uint32_t headers = kRoomForHeaders + (config.psp_key_file.empty() ? 0 : kPspOverheadBytes);
  Ports ports;
  for (const PlaneName& name : names) {
    const PortOptions options = {
        .mtu = config.transport.mtu + headers,
        .least_mtu = kLeastPayload + headers,
        .checksum_offload = has_ip && config.offload,
        .queues = QueuesWanted(config),
        .ours = {.ether_type = EtherTypeOf(config.encapsulation, name.address),
                 .ip = name.address,
                 .udp_port = config.udp_port}};
    METAROCE_ASSIGN_OR_RETURN(auto port, Port::Open(name.port, options));
    ports.push_back(std::move(port));
  }
  // A NIC that has just been started may negotiate for longer than a QP waits.
  const Time end = std::chrono::steady_clock::now() + kCarrierPatience;
  for (const auto& port : ports) {
    while (port->physical() && !port->ReadLink().up && std::chrono::steady_clock::now() < end) {
      std::this_thread::sleep_for(kTickInterval);
    }
  }
  return ports;
}

// Its buffers hold the largest frame and no more: memif frees larger ones singly, at a lock each.
absl::StatusOr<rte_mempool*> TransmitPool(const Ports& ports, uint16_t shard) {
  // A burst that a plane sent to itself stays with the engine until the next Receive().
  uint32_t count = Slots::kCount + Port::kMaxBurst + 1;
  uint32_t mtu = 0;
  for (const auto& port : ports) {
    count += Plane::kMaxBuffers + port->transmit_ring();
    mtu = std::max(mtu, port->mtu());
  }
  return FindOrMakePool(absl::StrCat("tx", ports[0]->id(), "q", shard), count,
                        mtu + kEthernetHeaderBytes, ports[0]->socket());
}

// Anything in the queue was sent before its shard existed.
void DiscardWaitingFrames(Port& port, uint16_t queue) {
  std::array<rte_mbuf*, Port::kMaxBurst> frames = {};
  for (size_t discarded = 0; discarded < port.receive_ring(); discarded += frames.size()) {
    rte_pktmbuf_free_bulk(frames.data(), port.Receive(queue, frames));
  }
}

absl::StatusOr<std::unique_ptr<Provider>> OpenQueues(const std::shared_ptr<SharedPorts>& shared,
                                                     uint16_t shard) {
  const Ports& ports = shared->ports;
  METAROCE_ASSIGN_OR_RETURN(rte_mempool * pool, TransmitPool(ports, shard));
  Planes planes;
  size_t header_bytes = 0;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (shard > 0) DiscardWaitingFrames(*ports[i], shard);
    planes.push_back(std::make_unique<Plane>(shared->names[i], *ports[i], i, shard, *shared->relay,
                                             shared->config, pool));
    header_bytes = std::max(header_bytes, planes[i]->framer().header_bytes());
  }
  auto slots = std::make_unique<Slots>(pool, header_bytes);
  if (!slots->filled()) {
    return absl::ResourceExhaustedError(
        "the ports have kept the buffers of earlier devices; start the program again");
  }
  return std::make_unique<DpdkProvider>(shared, shard, std::move(planes), std::move(slots));
}

absl::StatusOr<std::unique_ptr<Provider>> OpenFirstShard(const Config& config) {
  const std::lock_guard hold(OpeningMutex());
  const auto shared = std::make_shared<SharedPorts>();
  shared->config = config;
  METAROCE_ASSIGN_OR_RETURN(shared->names, ParsePlaneNames(config));
  std::vector<std::string> port_names;
  port_names.reserve(shared->names.size());
  for (const PlaneName& name : shared->names) port_names.push_back(name.port);
  METAROCE_RETURN_IF_ERROR(JoinEal(config.dpdk_args, port_names));
  METAROCE_ASSIGN_OR_RETURN(shared->ports, OpenPorts(shared->names, config));

  uint16_t shards = kMaxShards;
  for (const auto& port : shared->ports) shards = std::min(shards, port->queues());
  shared->relay = std::make_unique<Relay>(shards);
  return OpenQueues(shared, 0);
}

}  // namespace
}  // namespace dpdk

absl::StatusOr<std::unique_ptr<Provider>> OpenDpdkProvider(const Config& config) {
  return dpdk::OpenFirstShard(config);
}

}  // namespace metaroce
