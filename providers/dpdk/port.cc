#include "providers/dpdk/port.h"

#include <rte_errno.h>

#include <algorithm>
#include <chrono>
#include <iterator>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "providers/dpdk/eal.h"
#include "providers/dpdk/pool.h"
#include "providers/module/verbs_nic.h"

namespace metaroce::dpdk {
namespace {

constexpr std::chrono::seconds kMemifPatience(10);
constexpr std::chrono::milliseconds kMemifHandshake(150);
// Beyond the ring: the burst that the engine is reading, and what a driver takes ahead to refill.
constexpr uint32_t kSpareReceiveBuffers = 8 * Port::kMaxBurst;
constexpr std::chrono::milliseconds kLinkInterval(5);
constexpr int kLinkReadsPerStatsRead = 20;
constexpr uint64_t kChecksumOffloads = RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_UDP_CKSUM;

std::string ReceivePoolName(uint16_t port, uint16_t queue) {
  return absl::StrCat("rx", port, "q", queue);
}

}  // namespace

std::string PortChoices() {
  std::vector<std::string> names;
  for (uint16_t id = 0; id < RTE_MAX_ETHPORTS; ++id) {
    std::array<char, RTE_ETH_NAME_MAX_LEN> name = {};
    if (rte_eth_dev_is_valid_port(id) != 0 && rte_eth_dev_get_name_by_port(id, name.data()) == 0) {
      names.emplace_back(name.data());
    }
  }
  return absl::StrCat(
      names.empty() ? "" : absl::StrCat("choose from ", absl::StrJoin(names, ", "), ", or "),
      "install the NIC's driver (Debian's librte-net-*) and bind it with `dpdk-devbind.py -b "
      "vfio-pci`, or add a --vdev to dpdk_args. An NVIDIA NIC must not be bound, and needs "
      "rdma-core's libibverbs, which `metaroce run` replaces");
}

absl::StatusOr<std::unique_ptr<Port>> Port::Open(const std::string& name,
                                                 const PortOptions& options) {
  uint16_t id = 0;
  if (rte_eth_dev_get_port_by_name(name.c_str(), &id) != 0 &&
      rte_eth_dev_get_port_by_name(("0000:" + name).c_str(), &id) != 0) {
    const std::string advice = internal::AdviseOnVerbsNic(name);
    return absl::NotFoundError(absl::StrCat("DPDK has no port \"", absl::CHexEscape(name), "\"",
                                            TakeLog(), "; ",
                                            advice.empty() ? PortChoices() : advice));
  }
  rte_eth_dev_owner owner = {0, "metaroce"};
  if (rte_eth_dev_owner_new(&owner.id) != 0 || rte_eth_dev_owner_set(id, &owner) != 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("port ", name, " is in use; each plane of each device needs its own"));
  }
  TakeLog();
  std::unique_ptr<Port> port(new Port(name, id, owner.id));
  METAROCE_RETURN_IF_ERROR(port->Prepare(options));
  METAROCE_RETURN_IF_ERROR(port->traits_.memif_client ? port->ConnectMemif() : port->Start());
  METAROCE_RETURN_IF_ERROR(port->StartSteering(options));
  // Neighbour discovery uses multicast.
  if (options.ours.ipv6() && !port->kernel_ && rte_eth_allmulticast_enable(id) != 0 &&
      rte_eth_promiscuous_get(id) == 0) {
    port->made_promiscuous_ = rte_eth_promiscuous_enable(id) == 0;
  }
  port->earlier_overflows_ = port->QueryOverflows();
  METAROCE_RETURN_IF_ERROR(port->Watch());
  return port;
}

Port::Port(std::string name, uint16_t id, uint64_t owner)
    : name_(std::move(name)), id_(id), owner_(owner) {}

Port::~Port() {
  thread_.reset();
  steering_.reset();
  if (made_promiscuous_) rte_eth_promiscuous_disable(id_);
  Stop();
  rte_eth_dev_owner_unset(id_, owner_);
}

absl::Status Port::Prepare(const PortOptions& options) {
  rte_eth_dev_info info = {};
  METAROCE_RETURN_IF_ERROR(Check(rte_eth_dev_info_get(id_, &info), "query"));
  traits_ = TraitsOf(info);
  ours_ = options.ours;
  if (traits_.interface != 0) kernel_.emplace(traits_.interface);
  METAROCE_RETURN_IF_ERROR(ShareWithKernel());
  METAROCE_RETURN_IF_ERROR(ChooseMtu(options.mtu, options.least_mtu));
  rte_ether_addr mac = {};
  METAROCE_RETURN_IF_ERROR(Check(rte_eth_macaddr_get(id_, &mac), "query"));
  std::copy(std::begin(mac.addr_bytes), std::end(mac.addr_bytes), ours_.mac.begin());

  transmit_locks_ = std::vector<BoundedLock>(options.queues);
  if (traits_.memif) {
    // The next client may bring fewer queues.
    const auto forget_client = [this] {
      if (connected_queues_ > 1 && !QueryLink().up) connected_queues_ = 1;
    };
    METAROCE_ASSIGN_OR_RETURN(gate_, InterruptGate::Create(forget_client));
    // A stopped server still accepts a client, whose rings new queues would not know.
    const bool keep = !traits_.memif_client || info.nb_rx_queues == options.queues;
    if (keep && info.nb_rx_queues > 0 && info.nb_tx_queues > 0) {
      queues_ = std::min({options.queues, info.nb_rx_queues, info.nb_tx_queues});
      return absl::OkStatus();
    }
  }
  const auto hold = Enter();
  if (traits_.spread_queues > 0) return Configure(options, 1);
  return Configure(options, std::min({options.queues, info.max_rx_queues, info.max_tx_queues}));
}

// Isolation must come before the port is configured, or the driver makes rules that take every
// frame for the MAC address, which is the kernel's too.
absl::Status Port::ShareWithKernel() {
  if (traits_.bifurcated) {
    METAROCE_RETURN_IF_ERROR(CannotShare(Isolate(id_), "isolate it"));
    if (!kernel_ || !kernel_->ReadMtu()) {
      return CannotShare(absl::NotFoundError("it is not in this network namespace"),
                         "find its interface");
    }
    if (ours_.has_ip()) METAROCE_RETURN_IF_ERROR(kernel_->Listen(ours_.ipv6()));
  }
  return kernel_ && ours_.ipv6() ? kernel_->JoinSolicitedNodes(ours_.ip) : absl::OkStatus();
}

absl::Status Port::CannotShare(const absl::Status& cause, const char* action) const {
  if (cause.ok()) return cause;
  return absl::FailedPreconditionError(
      absl::StrCat("port ", name_, " shares its NIC with the kernel, and would take the kernel's ",
                   "traffic, because its driver cannot ", action, ": ", cause.message(), TakeLog(),
                   "; use the provider udp on its interface"));
}

absl::Status Port::ChooseMtu(uint32_t wanted, uint32_t least) {
  sizes_ = FitFrames(traits_, wanted, kernel_ ? kernel_->ReadMtu() : std::nullopt);
  if (mtu() >= least) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("port ", name_, " has an MTU of ", mtu(),
                                                    ", and at least ", least, " is needed; ",
                                                    traits_.mtu_remedy));
}

absl::Status Port::Configure(const PortOptions& options, uint16_t queues) {
  rte_eth_dev_info info = {};
  METAROCE_RETURN_IF_ERROR(Check(rte_eth_dev_info_get(id_, &info), "query"));
  queues_ = queues;
  const uint16_t receive_queues = std::max(queues, traits_.spread_queues);
  rte_eth_conf settings = {};
  offloads_checksums_ =
      options.checksum_offload && (info.tx_offload_capa & kChecksumOffloads) == kChecksumOffloads;
  if (offloads_checksums_) settings.txmode.offloads = kChecksumOffloads;
  // With the interrupt, reading the link's state does not wait for the NIC's firmware.
  settings.intr_conf.lsc = traits_.physical && (*info.dev_flags & RTE_ETH_DEV_INTR_LSC) != 0;
  const auto configure = [&] {
    settings.rxmode.mtu = sizes_.port_mtu;
    settings.rxmode.offloads = sizes_.scatter ? RTE_ETH_RX_OFFLOAD_SCATTER : 0;
    METAROCE_RETURN_IF_ERROR(
        Check(rte_eth_dev_configure(id_, receive_queues, queues, &settings), "configure"));
    if (traits_.own_ring > 0 || kernel_) return absl::OkStatus();
    // Some drivers tell the NIC only in this call, and others lack it.
    const int result = rte_eth_dev_set_mtu(id_, sizes_.port_mtu);
    return Check(result == -ENOTSUP ? 0 : result, "set the MTU of");
  };
  absl::Status status = configure();
  // A virtual function claims jumbo frames even where its host allows none.
  if (!status.ok() && !kernel_ && sizes_.port_mtu > RTE_ETHER_MTU) {
    METAROCE_RETURN_IF_ERROR(ChooseMtu(RTE_ETHER_MTU, options.least_mtu));
    status = configure();
  }
  METAROCE_RETURN_IF_ERROR(status);
  return SetUpQueues(receive_queues);
}

absl::Status Port::SetUpQueues(uint16_t receive_queues) {
  METAROCE_RETURN_IF_ERROR(Check(
      rte_eth_dev_adjust_nb_rx_tx_desc(id_, &receive_ring_, &transmit_ring_), "size the rings of"));
  const uint32_t buffers = kSpareReceiveBuffers + (traits_.own_ring > 0 ? 0 : receive_ring_);
  const auto where = static_cast<unsigned>(socket());
  for (uint16_t queue = 0; queue < receive_queues; ++queue) {
    const std::string name = ReceivePoolName(id_, queue < queues_ ? queue : 0);
    METAROCE_ASSIGN_OR_RETURN(rte_mempool * pool,
                              FindOrMakePool(name, buffers, sizes_.buffer_bytes, socket()));
    METAROCE_RETURN_IF_ERROR(Check(
        rte_eth_rx_queue_setup(id_, queue, receive_ring_, where, nullptr, pool), "receive on"));
  }
  for (uint16_t queue = 0; queue < queues_; ++queue) {
    METAROCE_RETURN_IF_ERROR(
        Check(rte_eth_tx_queue_setup(id_, queue, transmit_ring_, where, nullptr), "send on"));
  }
  return absl::OkStatus();
}

absl::Status Port::Start() {
  METAROCE_RETURN_IF_ERROR(Check(rte_eth_dev_start(id_), "start"));
  started_ = true;
  return absl::OkStatus();
}

// Only a port that has started can tell whether it takes the rules.
absl::Status Port::StartSteering(const PortOptions& options) {
  using Others = Steering::Others;
  const Others others = traits_.bifurcated ? Others::kKernel
                        : traits_.physical ? Others::kFirstQueue
                                           : Others::kAnyQueue;
  while (traits_.bifurcated || (!traits_.memif && queues_ > 1)) {
    auto steering = Steering::Create(id_, ours_, queues_, others);
    if (steering.ok()) {
      steering_ = *std::move(steering);
      connected_queues_ = queues_;
      break;
    }
    if (queues_ == 1) return CannotShare(steering.status(), "steer only ours to us");
    Stop();
    TakeLog();
    METAROCE_RETURN_IF_ERROR(Configure(options, 1));
    METAROCE_RETURN_IF_ERROR(Start());
  }
  return absl::OkStatus();
}

// The driver connects once, and the server may not be ready yet. A refusal looks just like a slow
// handshake, so each try is given longer than the last.
absl::Status Port::ConnectMemif() {
  const auto now = std::chrono::steady_clock::now;
  Duration handshake = kMemifHandshake + kMemifHandshake * (queues_ - 1) / 4;
  for (const auto end = now() + kMemifPatience; now() < end; Stop()) {
    // An event left from the last socket would be taken for the next one's, which gets the same
    // number, and the interrupt thread would block in reading it.
    gate_->AwaitTurn();
    const bool started = Start().ok();
    const auto retry = now() + handshake;
    if (started) handshake *= 2;
    do {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      if (started && ReadLink().up) {
        connected_queues_ = queues_;
        // The server can send nothing until a poll has offered it the ring.
        for (uint16_t queue = 0; queue < queues_; ++queue) Receive(queue, {});
        if (queues_ > 1) AnnounceQueues();
        return absl::OkStatus();
      }
    } while (started && now() < retry);
  }
  return absl::UnavailableError(absl::StrCat(
      "port ", name_, " found no memif server; start one with role=server and the same socket",
      queues_ > 1 ? absl::StrCat(", and with threads=", queues_, " or more") : ""));
}

// The driver does not tell a server how many queues its client has, so the client does.
void Port::AnnounceQueues() {
  rte_mbuf* frame = nullptr;
  if (const auto pool =
          FindOrMakePool(ReceivePoolName(id_, 0), kSpareReceiveBuffers, kBufferBytes, socket());
      pool.ok()) {
    frame = rte_pktmbuf_alloc(*pool);
  }
  if (frame == nullptr) return;
  SetSize(frame, WriteQueueCount(mac(), queues_, BytesOf(frame).data()));
  if (Transmit(0, {&frame, 1}) == 0) rte_pktmbuf_free(frame);
}

void Port::Notice(std::span<const std::byte> frame) {
  if (!traits_.memif || traits_.memif_client) return;
  if (const auto count = ReadQueueCount(frame)) connected_queues_ = std::min(*count, queues_);
}

// memif and af_packet answer at once. Any other driver may wait for the NIC's firmware.
absl::Status Port::Watch() {
  if (traits_.own_ring > 0) return absl::OkStatus();
  link_ = QueryLink();
  const auto update = [this, reads = 0]() mutable {
    link_ = QueryLink();
    reads = (reads + 1) % kLinkReadsPerStatsRead;
    if (reads == 0) overflows_ = QueryOverflows();
    return true;
  };
  METAROCE_ASSIGN_OR_RETURN(thread_, LinkThread::Start(-1, kLinkInterval, update));
  return absl::OkStatus();
}

void Port::Stop() {
  const auto hold = Enter();
  if (std::exchange(started_, false)) rte_eth_dev_stop(id_);
}

LinkState Port::ReadLink() const {
  if (thread_) return link_;
  const auto hold = Enter();
  const LinkState link = QueryLink();
  if (!link.up && gate_) gate_->Hurry();  // Each step of a handshake needs the interrupt thread.
  return link;
}

LinkState Port::QueryLink() const {
  if (kernel_ && !traits_.bifurcated) return {.up = kernel_->IsUp()};
  rte_eth_link state = {};
  if (rte_eth_link_get_nowait(id_, &state) != 0 || state.link_status == RTE_ETH_LINK_DOWN)
    return {};
  const bool known = traits_.physical && state.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN;
  return {.up = true, .mbps = known ? state.link_speed : 0};
}

uint64_t Port::Overflows() const { return thread_ ? overflows_.load() : QueryOverflows(); }

uint64_t Port::QueryOverflows() const {
  const auto hold = Enter();
  rte_eth_stats stats = {};
  if (rte_eth_stats_get(id_, &stats) != 0) return 0;
  return stats.imissed - std::min(stats.imissed, earlier_overflows_);
}

size_t Port::Receive(uint16_t queue, std::span<rte_mbuf*> frames) {
  const auto hold = Enter();
  if (!IsConnected(queue)) return 0;
  if (traits_.spread_queues <= 1) return rte_eth_rx_burst(id_, queue, frames.data(), frames.size());
  size_t count = 0;
  for (uint16_t i = 0; i < traits_.spread_queues && count == 0; ++i) {
    spread_turn_ = (spread_turn_ + 1) % traits_.spread_queues;
    count = rte_eth_rx_burst(id_, spread_turn_, frames.data(), frames.size());
  }
  return count;
}

size_t Port::Transmit(uint16_t queue, std::span<rte_mbuf*> frames) {
  const auto hold = Enter();
  std::unique_lock<BoundedLock> turn;
  if (sender_steers()) {
    turn = std::unique_lock(transmit_locks_[queue], std::try_to_lock);
    if (!turn || !IsConnected(queue)) return 0;
  }
  const size_t ready = offloads_checksums_
                           ? rte_eth_tx_prepare(id_, queue, frames.data(), frames.size())
                           : frames.size();
  return rte_eth_tx_burst(id_, queue, frames.data(), ready);
}

absl::Status Port::Check(int result, const char* action) const {
  if (result == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "DPDK cannot ", action, " port ", name_, ": ", rte_strerror(-result), TakeLog(), "; ",
      result == -EBUSY    ? "the program must leave the port stopped"
      : result == -ENOMEM ? "reserve more huge pages, and raise `ulimit -l`"
                          : "add --log-level=debug to dpdk_args to see why"));
}

std::shared_lock<std::shared_mutex> Port::Enter() const {
  return gate_ ? gate_->Hold() : std::shared_lock<std::shared_mutex>();
}

}  // namespace metaroce::dpdk
