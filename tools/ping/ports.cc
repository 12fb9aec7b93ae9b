#include "tools/ping/ports.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/random.h"
#include "base/status.h"
#include "lib/core/open_provider.h"
#include "providers/udp/planes.h"
#include "tools/support/packet_size.h"

namespace metaroce::ping {
namespace {

OpenedPorts WithSide(std::unique_ptr<Provider> provider, const Config& config) {
  // As a real QP's number, it tells the peer our udp_port.
  const uint32_t qp_number = uint32_t{provider->info().instance} << 16 | (SystemRandom() & 0xffff);
  Side side = SideOf(*provider, qp_number, config.transport.mtu);
  return {std::move(provider), std::move(side)};
}

absl::StatusOr<OpenedPorts> OpenOneByOne(const Config& config) {
  std::vector<std::unique_ptr<Provider>> parts;
  std::vector<absl::Status> statuses;
  std::vector<size_t> max_pdus;
  Config single = config;
  single.source_ports = std::max<size_t>(config.source_ports / config.planes.size(), 1);
  for (const std::string& name : config.planes) {
    single.planes = {name};
    auto part = internal::OpenProvider(single);
    if (!part.ok() && !absl::IsFailedPrecondition(part.status())) return part.status();
    statuses.push_back(part.status());
    max_pdus.push_back(part.ok() ? (*part)->info().max_pdu : 0);
    parts.push_back(part.ok() ? *std::move(part) : nullptr);
  }
  if (std::none_of(statuses.begin(), statuses.end(), std::mem_fn(&absl::Status::ok))) {
    return statuses.front();
  }
  METAROCE_ASSIGN_OR_RETURN(auto joined, Join(std::move(parts)));
  OpenedPorts opened = WithSide(std::move(joined), config);
  for (size_t i = 0; i < statuses.size(); ++i) {
    opened.side.ports[i].max_pdu = max_pdus[i];
    opened.side.ports[i].error = std::string(statuses[i].message());
  }
  return opened;
}

// Its planes open together, as a device's do, so that they are heard in just the same way.
absl::StatusOr<OpenedPorts> OpenUdp(const Config& config) {
  METAROCE_ASSIGN_OR_RETURN(auto provider, internal::OpenProvider(config));
  METAROCE_ASSIGN_OR_RETURN(const auto interfaces, ListInterfaces());
  METAROCE_ASSIGN_OR_RETURN(const auto planes, udp::FindPlanes(config.planes, interfaces));
  OpenedPorts opened = WithSide(std::move(provider), config);
  for (size_t i = 0; i < planes.size(); ++i) {
    opened.side.ports[i].max_pdu = planes[i].max_pdu;
    opened.side.ports[i].limits_mtu = planes[i].limits_mtu;
    opened.side.ports[i].error = std::string(planes[i].down.message());
  }
  return opened;
}

absl::StatusOr<OpenedPorts> OpenBare(const Config& config) {
  if (config.provider == "udp") return OpenUdp(config);
  // DPDK probes its ports once, and gives them all one MTU.
  const bool together = config.planes.size() < 2 || config.provider == "dpdk";
  // Even if not, this finds what is wrong with the list as a whole.
  if (auto whole = internal::OpenProvider(config); whole.ok()) {
    if (together) return WithSide(*std::move(whole), config);
  } else if (together || !absl::IsFailedPrecondition(whole.status())) {
    return whole.status();
  }
  return OpenOneByOne(config);
}

}  // namespace

absl::StatusOr<OpenedPorts> OpenPorts(const Config& config) {
  METAROCE_ASSIGN_OR_RETURN(OpenedPorts opened, OpenBare(config));
  METAROCE_ASSIGN_OR_RETURN(opened.provider,
                            internal::WithWrappers(std::move(opened.provider), config));
  for (Port& port : opened.side.ports) port.max_pdu = PduWithin(port.max_pdu, config);
  return opened;
}

}  // namespace metaroce::ping
