#include "lib/sim/scenario/faults.h"

#include <utility>

#include "base/status.h"
#include "base/text/text.h"

namespace metaroce::scenario {

using Kind = Fault::Kind;

FaultInjector::FaultInjector(const Scenario& scenario, SimNetwork& network, Workload& workload)
    : scenario_(scenario),
      network_(network),
      workload_(workload),
      drained_(scenario.hosts),
      fluid_network_{
          scenario.fabric.planes, scenario.fabric.hosts_per_leaf,
          scenario.fabric.joined_planes && scenario.config.transport.wiring != kPlanarWiring} {
  fluid_network_.receive_gbps = scenario.fabric.receive_gbps;
  Record(Duration::zero());
}

absl::Status FaultInjector::Apply(const Fault& fault, bool begins, Duration now) {
  METAROCE_RETURN_IF_ERROR(From(fault.source, Change(fault, begins)));
  if (fault.kind != Kind::kLoss && fault.kind != Kind::kPause) Record(now);
  return absl::OkStatus();
}

absl::Status FaultInjector::Change(const Fault& fault, bool begins) {
  const SimLinks& links = fault.links;
  switch (fault.kind) {
    case Kind::kLoss:
      return network_.ChangeLinks(links, {.loss = begins ? fault.value : 0});
    case Kind::kRate:
      return begins ? network_.ChangeLinks(links, {.gbps = fault.value}) : RestoreRates(links);
    case Kind::kSilent:
      return network_.ChangeLinks(links, {.silent = begins});
    case Kind::kCarrier:
      return network_.ChangeLinks(links, {.carrier = !begins});
    case Kind::kPolicer:
      return network_.ChangeLinks(
          links, {.policer = begins ? SimPolicer{fault.value, fault.burst_bytes} : SimPolicer{}});
    case Kind::kPause:
      Pause(links, begins);
      return absl::OkStatus();
    case Kind::kDrain:
      break;
  }
  return Drain(links, begins);
}

absl::Status FaultInjector::RestoreRates(SimLinks links) {
  const SimOptions& fabric = scenario_.fabric;
  METAROCE_RETURN_IF_ERROR(network_.ChangeLinks(links, {.gbps = fabric.link_gbps}));
  if (fabric.spine_gbps == 0 || links.host || links.tier == SimTier::kHost) return absl::OkStatus();
  links.tier = SimTier::kSpine;
  return network_.ChangeLinks(links, {.gbps = fabric.spine_gbps});
}

absl::Status FaultInjector::Drain(const SimLinks& links, bool begins) {
  const size_t plane = *links.plane;
  for (size_t host = 0; host < scenario_.hosts; ++host) {
    if (links.host && host != *links.host) continue;
    Device& device = workload_.device(host);
    METAROCE_RETURN_IF_ERROR(begins ? device.Drain(plane) : device.Restore(plane));
    drained_[host] = begins ? drained_[host] | 1U << plane : drained_[host] & ~(1U << plane);
  }
  return absl::OkStatus();
}

void FaultInjector::Pause(const SimLinks& links, bool begins) {
  for (size_t host = 0; host < scenario_.hosts; ++host) {
    if (!links.host || host == *links.host) network_.SetPaused(host, begins);
  }
}

void FaultInjector::Record(Duration now) {
  const size_t leaves = scenario_.leaves();
  Capacity capacity = {now, std::vector<PlaneRates>(scenario_.hosts),
                       std::vector<PlaneRates>(leaves)};
  for (size_t plane = 0; plane < scenario_.fabric.planes; ++plane) {
    for (size_t host = 0; host < scenario_.hosts; ++host) {
      if ((drained_[host] >> plane & 1) != 0) continue;
      capacity.hosts[host][plane] = network_.WorkingGbps({.plane = plane, .host = host});
    }
    for (size_t leaf = 0; leaf < leaves; ++leaf) {
      capacity.leaves[leaf][plane] =
          network_.WorkingGbps({.plane = plane, .tier = SimTier::kSpine, .leaf = leaf});
    }
  }
  fluid_network_.capacities.push_back(std::move(capacity));
}

std::vector<Outage> OutagesOf(const Scenario& scenario) {
  std::vector<Outage> outages;
  for (const Fault& fault : scenario.faults) {
    const bool stops_links =
        fault.kind == Kind::kSilent || fault.kind == Kind::kCarrier || fault.kind == Kind::kDrain;
    if (!stops_links || !fault.links.plane) continue;
    for (size_t i = 0; i < fault.repeat; ++i) {
      const Duration from = fault.at + static_cast<int64_t>(i) * fault.every;
      outages.push_back(
          {*fault.links.plane, from, fault.duration ? from + *fault.duration : Duration::max()});
    }
  }
  return outages;
}

}  // namespace metaroce::scenario
