#include "providers/dpdk/port.h"

#include <rte_errno.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <iterator>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "providers/dpdk/eal.h"
#include "providers/dpdk/pool.h"

namespace metaroce::dpdk {
namespace {

constexpr std::chrono::seconds kMemifPatience(10);
constexpr std::chrono::milliseconds kMemifHandshake(150);
// Beyond the ring: the burst that the engine holds, and what a driver takes ahead to refill.
constexpr uint32_t kSpareReceiveBuffers = 8 * Port::kMaxBurst;
constexpr uint64_t kChecksumOffloads = RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_UDP_CKSUM;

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
      "bind a NIC with `dpdk-devbind.py -b vfio-pci` and install its driver (Debian's "
      "librte-net-*), or add a --vdev to dpdk_args");
}

absl::StatusOr<std::unique_ptr<Port>> Port::Open(const std::string& name,
                                                 const PortOptions& options) {
  uint16_t id = 0;
  if (rte_eth_dev_get_port_by_name(name.c_str(), &id) != 0 &&
      rte_eth_dev_get_port_by_name(("0000:" + name).c_str(), &id) != 0) {
    return absl::NotFoundError(absl::StrCat("DPDK has no port \"", absl::CHexEscape(name), "\"",
                                            TakeLog(), "; ", PortChoices()));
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
  if (options.multicast && rte_eth_allmulticast_enable(id) != 0 &&
      rte_eth_promiscuous_get(id) == 0) {
    port->made_promiscuous_ = rte_eth_promiscuous_enable(id) == 0;
  }
  port->earlier_overflows_ = port->Overflows();
  return port;
}

Port::Port(std::string name, uint16_t id, uint64_t owner)
    : name_(std::move(name)), id_(id), owner_(owner) {}

Port::~Port() {
  if (made_promiscuous_) rte_eth_promiscuous_disable(id_);
  Stop();
  rte_eth_dev_owner_unset(id_, owner_);
}

absl::Status Port::Prepare(const PortOptions& options) {
  rte_eth_dev_info info = {};
  METAROCE_RETURN_IF_ERROR(Check(rte_eth_dev_info_get(id_, &info), "query"));
  traits_ = TraitsOf(info);
  if (traits_.interface != 0) kernel_ = UniqueFd(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  METAROCE_RETURN_IF_ERROR(ChooseMtu(options));
  rte_ether_addr mac = {};
  METAROCE_RETURN_IF_ERROR(Check(rte_eth_macaddr_get(id_, &mac), "query"));
  std::copy(std::begin(mac.addr_bytes), std::end(mac.addr_bytes), mac_.begin());

  if (traits_.memif) {
    METAROCE_ASSIGN_OR_RETURN(gate_, InterruptGate::Create());
    // A stopped server still accepts a client, whose rings new queues would not know.
    if (info.nb_rx_queues > 0 && info.nb_tx_queues > 0) return absl::OkStatus();
  }
  const auto hold = Enter();
  return Configure(info, options.checksum_offload);
}

absl::Status Port::ChooseMtu(const PortOptions& options) {
  mtu_ = std::min<uint32_t>(traits_.max_mtu, kBufferBytes - kEthernetHeaderBytes);
  if (traits_.own_ring == 0) mtu_ = std::min(mtu_, std::max<uint32_t>(options.mtu, RTE_ETHER_MTU));
  if (ifreq answer = {}; AskKernel(SIOCGIFMTU, answer)) {
    mtu_ = std::min<uint32_t>(mtu_, answer.ifr_mtu);
  }
  if (mtu_ >= options.least_mtu) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("port ", name_, " has an MTU of ", mtu_,
                                                    ", and at least ", options.least_mtu,
                                                    " is needed; ", traits_.mtu_remedy));
}

absl::Status Port::Configure(const rte_eth_dev_info& info, bool checksum_offload) {
  rte_eth_conf settings = {};
  if (traits_.own_ring == 0) settings.rxmode.mtu = mtu_;
  offloads_checksums_ =
      checksum_offload && (info.tx_offload_capa & kChecksumOffloads) == kChecksumOffloads;
  if (offloads_checksums_) settings.txmode.offloads = kChecksumOffloads;
  // With the interrupt, reading the link's state does not wait for the NIC's firmware.
  settings.intr_conf.lsc = traits_.physical && (*info.dev_flags & RTE_ETH_DEV_INTR_LSC) != 0;
  METAROCE_RETURN_IF_ERROR(Check(rte_eth_dev_configure(id_, 1, 1, &settings), "configure"));
  METAROCE_RETURN_IF_ERROR(Check(
      rte_eth_dev_adjust_nb_rx_tx_desc(id_, &receive_ring_, &transmit_ring_), "size the rings of"));

  const uint32_t buffers = kSpareReceiveBuffers + (traits_.own_ring > 0 ? 0 : receive_ring_);
  METAROCE_ASSIGN_OR_RETURN(
      rte_mempool * pool, FindOrMakePool(absl::StrCat("rx", id_), buffers, kBufferBytes, socket()));
  const auto where = static_cast<unsigned>(socket());
  METAROCE_RETURN_IF_ERROR(
      Check(rte_eth_rx_queue_setup(id_, 0, receive_ring_, where, nullptr, pool), "receive on"));
  return Check(rte_eth_tx_queue_setup(id_, 0, transmit_ring_, where, nullptr), "send on");
}

absl::Status Port::Start() {
  METAROCE_RETURN_IF_ERROR(Check(rte_eth_dev_start(id_), "start"));
  started_ = true;
  return absl::OkStatus();
}

// The driver dials once, and the server may not be ready yet. A refusal looks just like a slow
// handshake, so each try is given longer than the last.
absl::Status Port::ConnectMemif() {
  const auto now = std::chrono::steady_clock::now;
  auto handshake = kMemifHandshake;
  for (const auto end = now() + kMemifPatience; now() < end; Stop()) {
    // An event left from the last socket would be taken for the next one's, which gets the same
    // number, and the interrupt thread would block in reading it.
    gate_->AwaitTurn();
    const bool dialled = Start().ok();
    const auto retry = now() + handshake;
    if (dialled) handshake *= 2;
    do {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      if (dialled && link().up) {
        Receive({});  // The server can send nothing until a poll has offered it the ring.
        return absl::OkStatus();
      }
    } while (dialled && now() < retry);
  }
  return absl::UnavailableError(absl::StrCat(
      "port ", name_, " found no memif server; start one with role=server and the same socket"));
}

void Port::Stop() {
  const auto hold = Enter();
  if (std::exchange(started_, false)) rte_eth_dev_stop(id_);
}

LinkState Port::link() const {
  if (traits_.interface != 0) {
    ifreq answer = {};
    return {.up = AskKernel(SIOCGIFFLAGS, answer) && (answer.ifr_flags & IFF_RUNNING) != 0};
  }
  const auto hold = Enter();
  rte_eth_link state = {};
  if (rte_eth_link_get_nowait(id_, &state) != 0 || state.link_status == RTE_ETH_LINK_DOWN) {
    if (gate_) gate_->Hurry();  // Each step of a handshake needs the interrupt thread.
    return {};
  }
  const bool known = traits_.physical && state.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN;
  return {.up = true, .mbps = known ? state.link_speed : 0};
}

uint64_t Port::Overflows() const {
  const auto hold = Enter();
  rte_eth_stats stats = {};
  if (rte_eth_stats_get(id_, &stats) != 0) return 0;
  return stats.imissed - std::min(stats.imissed, earlier_overflows_);
}

size_t Port::Receive(std::span<rte_mbuf*> frames) {
  const auto hold = Enter();
  return rte_eth_rx_burst(id_, 0, frames.data(), frames.size());
}

size_t Port::Transmit(std::span<rte_mbuf*> frames) {
  const auto hold = Enter();
  const size_t ready = offloads_checksums_
                           ? rte_eth_tx_prepare(id_, 0, frames.data(), frames.size())
                           : frames.size();
  return rte_eth_tx_burst(id_, 0, frames.data(), ready);
}

// Through our own socket, since the calling thread may be in another network namespace by now.
bool Port::AskKernel(unsigned long request, ifreq& answer) const {
  answer.ifr_ifindex = static_cast<int>(traits_.interface);
  return kernel_.valid() && ioctl(kernel_.get(), SIOCGIFNAME, &answer) == 0 &&
         ioctl(kernel_.get(), request, &answer) == 0;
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
