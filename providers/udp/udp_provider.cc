#include "providers/udp/udp_provider.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/net/interfaces.h"
#include "base/net/ip_address.h"
#include "base/process/log.h"
#include "base/status.h"
#include "providers/udp/host_faults.h"
#include "providers/udp/link_watcher.h"
#include "providers/udp/listener.h"
#include "providers/udp/planes.h"
#include "providers/udp/sender.h"
#include "providers/udp/socket_group.h"
#include "providers/udp/vrf_sockets.h"

namespace metaroce {
namespace udp {
namespace {

using SharedInterfaces = std::shared_ptr<const std::vector<Interface>>;

std::vector<Interface> InterfacesNow() {
  return ListInterfaces().value_or(std::vector<Interface>());
}

// For a fault that fails no call, so that the program would never learn of it.
void Warn(const std::string& text) {
  ReadLogLevel();
  Log(LogLevel::kError, "%s", text.c_str());
}

class UdpProvider final : public Provider {
 public:
  static absl::StatusOr<std::unique_ptr<Provider>> Open(std::vector<Plane> planes,
                                                        SharedInterfaces interfaces,
                                                        const Config& config,
                                                        std::shared_ptr<LinkWatcher> links,
                                                        bool first_shard) {
    METAROCE_ASSIGN_OR_RETURN(auto listener, Listener::Open(planes, config, first_shard));
    METAROCE_ASSIGN_OR_RETURN(auto sender,
                              Sender::Open(planes, config, listener.port(), first_shard));
    auto self = std::make_unique<UdpProvider>(std::move(planes), std::move(interfaces), config,
                                              std::move(listener), std::move(sender),
                                              std::move(links), first_shard);
    if (self->listener_.sockets().size() > 1) {
      METAROCE_ASSIGN_OR_RETURN(self->vrfs_, VrfSockets::Open(self->listener_, self->planes_));
    }
    return self;
  }

  UdpProvider(std::vector<Plane> planes, SharedInterfaces interfaces, const Config& config,
              Listener listener, Sender sender, std::shared_ptr<LinkWatcher> links,
              bool first_shard)
      : planes_(std::move(planes)),
        interfaces_(std::move(interfaces)),
        config_(config),
        listener_(std::move(listener)),
        sockets_(listener_, planes_, config_),
        sender_(std::move(sender)),
        links_(std::move(links), first_shard, [this] { listener_.Wake(planes_); }),
        info_{.name = "udp",
              .instance = static_cast<uint8_t>(listener_.port() - config.udp_port),
              .max_pdu = kMaxSendBytes,
              .entropy_values = sender_.entropy_values(),
              .burst_datagrams = kMaxSegments,
              .burst_bytes = kMaxSendBytes,
              .receive_capacity_bytes = listener_.CapacityBytes(),
              .reports_closed_ports = true,
              .max_shards = kMaxShards} {
    for (const Plane& plane : planes_) {
      info_.planes.push_back({plane.address, listener_.port()});
      if (plane.limits_mtu) info_.max_pdu = std::min(info_.max_pdu, plane.max_pdu);
      info_.paths_may_be_narrower |= !IsLoopback(plane.address);
      info_.frame_overhead = std::max(info_.frame_overhead, plane.frame_overhead);
    }
  }

  const ProviderInfo& info() const override { return info_; }
  absl::StatusOr<std::unique_ptr<Provider>> OpenShard() override {
    return Open(planes_, interfaces_, config_, links_.watcher(), /*first_shard=*/false);
  }
  const PortStatus& ports() const override { return links_.ports(); }
  Outbox& outbox() override { return outbox_; }
  void Send(Time now, std::span<const Datagram> datagrams) override {
    sender_.Send(now, datagrams);
  }
  int fd() const override { return vrfs_ ? vrfs_->fd() : sockets_.fd(); }
  Time deadline() const override {
    return std::min({links_.deadline(), sender_.deadline(), sockets_.deadline()});
  }
  std::span<const Endpoint> TakeClosedPorts() override { return sender_.TakeClosedPorts(); }

  std::span<const Datagram> Receive(Time now) override {
    links_.Poll(now);
    sender_.Poll(now);
    const std::span<const Datagram> burst = vrfs_ ? vrfs_->Receive() : sockets_.Receive(now);
    if (receiver().has_misdirection() && !warned_) [[unlikely]] {
      WarnOfWrongInterface();
    }
    return burst;
  }

  absl::Status CheckPeer(size_t plane, const Endpoint& peer) const override {
    if (plane >= planes_.size()) {
      return absl::InvalidArgumentError(
          absl::StrCat("there is no plane ", plane, "; this device has 0 to ", planes_.size() - 1));
    }
    METAROCE_RETURN_IF_ERROR(CheckReach(planes_[plane], peer));
    const std::optional<HostFault> fault = OwnAddressFault(planes_[plane], peer.host, *interfaces_);
    return fault ? absl::FailedPreconditionError(fault->ToString()) : absl::OkStatus();
  }

  std::string ExplainSilence(size_t plane, const Endpoint& peer) const override {
    const std::vector<Interface> interfaces = InterfacesNow();
    if (plane >= planes_.size() || interfaces.empty()) return {};
    return absl::StrJoin(
        FindFaults(planes_[plane], peer.host, receiver().misdirection(plane).interface, interfaces),
        "; ", [](std::string* out, const HostFault& fault) { *out += fault.ToString(); });
  }

  Endpoint ListenerOf(const Endpoint& source, uint8_t instance) const override {
    return {source.host, config_.peer_port != 0 ? config_.peer_port : config_.udp_port + instance};
  }

  std::string Describe(const Endpoint& endpoint) const override {
    return FormatIpEndpoint(endpoint);
  }

  void AddCounters(Counters& counters) const override {
    counters.send_drops += sender_.drops();
    counters.receive_overflows += vrfs_ ? vrfs_->Drops() : sockets_.Drops();
    counters.wrong_interface += receiver().misdirected();
  }

  size_t ReceiveCapacity(size_t payload) const override {
    constexpr size_t kHeaderBytes = 64;  // More than any packet has.
    return listener_.Capacity(payload + kHeaderBytes);
  }

 private:
  const Receiver& receiver() const { return vrfs_ ? vrfs_->receiver() : sockets_.receiver(); }

  // Once in a process.
  [[gnu::cold]] void WarnOfWrongInterface() {
    static constinit std::atomic_flag said;
    warned_ = true;
    for (size_t plane = 0; plane < planes_.size(); ++plane) {
      const auto& [wrong, source] = receiver().misdirection(plane);
      if (wrong == 0 || said.test_and_set()) continue;
      Warn(WrongInterfaceFault(planes_[plane], source, wrong, InterfacesNow()).ToString());
    }
  }

  const std::vector<Plane> planes_;
  const SharedInterfaces interfaces_;  // As they were when the device opened.
  const Config config_;
  Listener listener_;
  SocketGroup sockets_;
  std::unique_ptr<VrfSockets> vrfs_;  // If there is one, `sockets_` is idle.
  bool warned_ = false;
  Sender sender_;
  LinkView links_;
  ProviderInfo info_;
  // Two bursts, and some acks.
  alignas(64) std::array<std::byte, 2 * kMaxSendBytes + 4096> memory_;
  Outbox outbox_{memory_};
};

}  // namespace
}  // namespace udp

absl::StatusOr<std::unique_ptr<Provider>> OpenUdpProvider(const Config& config) {
  METAROCE_ASSIGN_OR_RETURN(auto interfaces, ListInterfaces());
  METAROCE_ASSIGN_OR_RETURN(auto planes, udp::FindPlanes(config.planes, interfaces));
  for (size_t i = 0; i < planes.size(); ++i) {
    if (planes[i].down.ok()) continue;
    const bool for_good = IsUnspecified(planes[i].address);
    udp::Warn(absl::StrCat("plane ", i,
                           for_good ? " stays down while the device is open: " : " starts down: ",
                           planes[i].down.message()));
  }
  const bool may_have_threads = config.progress != Progress::kManual || config.stat;
  METAROCE_ASSIGN_OR_RETURN(auto links, udp::LinkWatcher::Open(planes, may_have_threads));
  return udp::UdpProvider::Open(std::move(planes),
                                std::make_shared<std::vector<Interface>>(std::move(interfaces)),
                                config, std::move(links), /*first_shard=*/true);
}

}  // namespace metaroce
