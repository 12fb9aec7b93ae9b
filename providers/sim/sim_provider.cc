#include "providers/sim/sim_provider.h"

#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

namespace metaroce::sim {
namespace {

constexpr size_t kBurstDatagrams = 4;
constexpr uint32_t kEntropyValues = 1024;

ProviderInfo MakeInfo(const SimOptions& options, size_t host) {
  ProviderInfo info = {.name = "sim",
                       .max_pdu = options.max_pdu,
                       .entropy_values = kEntropyValues,
                       .burst_datagrams = kBurstDatagrams,
                       .burst_bytes = kBurstDatagrams * options.max_pdu,
                       .receive_capacity_bytes = options.receive_capacity_bytes};
  for (size_t plane = 0; plane < options.planes; ++plane) {
    info.planes.push_back(ToEndpoint({host, plane}));
  }
  return info;
}

class SimProvider final : public Provider {
 public:
  SimProvider(std::shared_ptr<Fabric> fabric, size_t host)
      : fabric_(std::move(fabric)),
        host_(host),
        info_(MakeInfo(fabric_->options(), host)),
        memory_(std::make_unique_for_overwrite<std::byte[]>(2 * info_.burst_bytes)),
        outbox_({memory_.get(), 2 * info_.burst_bytes}) {}
  ~SimProvider() override { fabric_->Close(host_); }

  const ProviderInfo& info() const override { return info_; }
  Outbox& outbox() override { return outbox_; }

  void Send(Time /*now*/, std::span<const Datagram> datagrams) override {
    for (const Datagram& datagram : datagrams) fabric_->Send(host_, datagram);
  }

  std::span<const Datagram> Receive(Time /*now*/) override { return fabric_->Receive(host_); }

  Time deadline() const override { return fabric_->CanReceive(host_) ? fabric_->now() : kNever; }

  absl::Status CheckPeer(size_t plane, const Endpoint& peer) const override {
    if (plane >= info_.planes.size()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "there is no plane ", plane, "; this network has 0 to ", info_.planes.size() - 1));
    }
    const std::optional<Port> port = ToPort(peer);
    if (!port || port->host >= fabric_->hosts()) {
      return absl::InvalidArgumentError(
          "the peer is not on this simulated network; add both hosts to the same SimNetwork");
    }
    if (port->plane != plane) {
      return absl::InvalidArgumentError(absl::StrCat(
          "plane ", plane, " cannot reach ", Describe(peer), "; planes pair up by position"));
    }
    return absl::OkStatus();
  }

  Endpoint ListenerOf(const Endpoint& source, uint8_t /*instance*/) const override {
    return source;
  }

  std::string Describe(const Endpoint& endpoint) const override {
    const std::optional<Port> port = ToPort(endpoint);
    return port ? absl::StrCat("host", port->host, "/", port->plane) : "no simulated host";
  }

  void AddCounters(Counters& counters) const override { fabric_->AddCounters(host_, counters); }

 private:
  std::shared_ptr<Fabric> fabric_;
  size_t host_;
  ProviderInfo info_;
  std::unique_ptr<std::byte[]> memory_;
  Outbox outbox_;
};

}  // namespace

std::unique_ptr<Provider> OpenProvider(std::shared_ptr<Fabric> fabric, size_t host) {
  return std::make_unique<SimProvider>(std::move(fabric), host);
}

}  // namespace metaroce::sim
