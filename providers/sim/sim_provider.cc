#include "providers/sim/sim_provider.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "metaroce/config.h"
#include "providers/sim/address.h"

namespace metaroce::sim {
namespace {

constexpr uint32_t kEntropyValues = 1024;

// Of a full packet at the default MTU, near enough.
constexpr size_t kUsualPdu = 4200;

Duration TimeOfTwoBursts(const SimOptions& options) {
  const size_t frame = std::min(options.max_pdu, kUsualPdu) + options.frame_overhead;
  const auto bits = static_cast<double>(2 * options.burst * frame * 8);
  return Duration(static_cast<Duration::rep>(std::ceil(bits / options.link_gbps)));
}

ProviderInfo MakeInfo(const SimOptions& options, ShardId shard) {
  ProviderInfo info = {.name = "sim",
                       .instance = shard.instance,
                       .max_pdu = options.max_pdu,
                       .entropy_values = kEntropyValues,
                       .burst_datagrams = options.burst,
                       .burst_bytes = options.burst * options.max_pdu,
                       .receive_capacity_bytes = options.receive_capacity_bytes,
                       .frame_overhead = options.frame_overhead,
                       .transmit_ahead = TimeOfTwoBursts(options),
                       .reports_closed_ports = options.reports_closed_ports,
                       .paths_may_be_narrower = options.paths_may_be_narrower,
                       .max_shards = kMaxShards};
  for (size_t plane = 0; plane < options.planes; ++plane) {
    info.planes.push_back(ToEndpoint(options, {shard.host, plane}, shard.instance));
  }
  return info;
}

class SimProvider final : public Provider {
 public:
  SimProvider(std::shared_ptr<Fabric> fabric, ShardId shard)
      : fabric_(std::move(fabric)),
        shard_(shard),
        info_(MakeInfo(fabric_->options(), shard)),
        ports_(fabric_->TakePorts(shard)),
        memory_(std::make_unique_for_overwrite<std::byte[]>(2 * info_.burst_bytes)),
        outbox_({memory_.get(), 2 * info_.burst_bytes}) {}
  ~SimProvider() override { fabric_->Close(shard_); }

  const ProviderInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<Provider>> OpenShard() override {
    const std::optional<ShardId> further = fabric_->OpenShard(shard_.host);
    if (!further) {
      return absl::ResourceExhaustedError(
          absl::StrCat("a simulated host has at most ", kMaxShards, " shards"));
    }
    return std::make_unique<SimProvider>(fabric_, *further);
  }

  const PortStatus& ports() const override { return ports_; }
  Outbox& outbox() override { return outbox_; }

  void Send(Time /*now*/, std::span<const Datagram> datagrams) override {
    for (const Datagram& datagram : datagrams) fabric_->Send(shard_, datagram);
  }

  std::span<const Datagram> Receive(Time /*now*/) override {
    if (fabric_->PortsChanged(shard_)) ports_ = fabric_->TakePorts(shard_);
    return fabric_->Receive(shard_);
  }

  Time deadline() const override { return fabric_->ReceiveDeadline(shard_); }

  std::span<const Endpoint> TakeClosedPorts() override {
    return closed_ports_ = fabric_->TakeClosedPorts(shard_);
  }

  absl::Status CheckPeer(size_t plane, const Endpoint& peer) const override {
    if (plane >= info_.planes.size()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "there is no plane ", plane, "; this network has 0 to ", info_.planes.size() - 1));
    }
    const std::optional<Port> port = ToPort(fabric_->options(), peer);
    if (!port || port->host >= fabric_->hosts()) {
      return absl::InvalidArgumentError(
          "the peer is not on this simulated network; add both hosts to the same SimNetwork");
    }
    if (port->plane != plane && !fabric_->options().joined_planes) {
      return absl::InvalidArgumentError(
          absl::StrCat("plane ", plane, " cannot reach ", Describe(peer),
                       "; planes pair up by position unless the network joins them"));
    }
    return absl::OkStatus();
  }

  Endpoint ListenerOf(const Endpoint& source, uint8_t instance) const override {
    return {source.host, uint32_t{kDefaultPort} + instance};
  }

  std::string Describe(const Endpoint& endpoint) const override {
    const std::optional<Port> port = ToPort(fabric_->options(), endpoint);
    return port ? absl::StrCat("host", port->host, "/", port->plane) : "no simulated host";
  }

  void AddCounters(Counters& counters) const override { fabric_->AddCounters(shard_, counters); }

  // An inbox charges a datagram only its own size.
  size_t ReceiveCapacity(size_t payload) const override {
    const size_t bytes = info_.receive_capacity_bytes;
    return bytes == 0 ? 0 : std::max<size_t>(bytes / std::max<size_t>(payload, 1), 1);
  }

 private:
  std::shared_ptr<Fabric> fabric_;
  ShardId shard_;
  ProviderInfo info_;
  PortStatus ports_;
  std::vector<Endpoint> closed_ports_;
  std::unique_ptr<std::byte[]> memory_;
  Outbox outbox_;
};

}  // namespace

std::unique_ptr<Provider> OpenProvider(std::shared_ptr<Fabric> fabric, size_t host) {
  return std::make_unique<SimProvider>(std::move(fabric), ShardId{host});
}

}  // namespace metaroce::sim
