#include "tests/simulation/network_faults.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_format.h"

namespace metaroce::simulation {

NetworkFaults::NetworkFaults(SimNetwork& network, const Scenario& scenario,
                             validity::Checker& checker, Journal& journal, uint64_t seed)
    : network_(network),
      scenario_(scenario),
      checker_(checker),
      journal_(journal),
      dice_(seed),
      planes_(scenario.hosts),
      burst_left_(scenario.hosts) {
  while (scenario.faults.duplicate > 0 && twins_.size() < scenario.hosts) {
    twins_.push_back(network.AddHost());
  }
  network.SetTap([this](SimPacket& packet) { OnPacket(packet); });
}

void NetworkFaults::OnPacket(SimPacket& packet) {
  const size_t hosts = scenario_.hosts;
  if (packet.from_host >= hosts) return Maltreat(packet, packet.from_host - hosts);

  const size_t to_host = packet.to_host % hosts;
  const std::span<const std::byte> bytes = packet.datagram.bytes;
  if (const auto found = checker_.Check(network_.now(), packet.from_host, to_host, bytes)) {
    journal_.Fail(absl::StrFormat("host %d sent %s; %s", packet.from_host,
                                  validity::Summarize(bytes), found->ToString()));
  }
  if (dice_.Chance(scenario_.faults.duplicate)) SendFromTwin(packet, to_host);
  if (packet.to_host == to_host) return Maltreat(packet, packet.from_host);
  SendFromTwin(packet, to_host);
  packet.drop = true;
}

void NetworkFaults::SendFromTwin(const SimPacket& packet, size_t to_host) {
  Datagram copy = packet.datagram;
  if (packet.to_host != to_host) {
    const std::vector<Endpoint>& twin = twins_[to_host]->info().planes;
    copy.route.peer =
        planes_[to_host].at(std::find(twin.begin(), twin.end(), copy.route.peer) - twin.begin());
  }
  twins_[packet.from_host]->Send(network_.now(), {&copy, 1});
}

bool NetworkFaults::Loses(size_t from_host, uint8_t plane) {
  const FaultPlan& faults = scenario_.faults;
  const Time now = network_.now();
  if (now < down_until_[plane] || (faults.dead_planes >> plane & 1) != 0) return true;
  if (burst_left_[from_host] > 0) {
    --burst_left_[from_host];
    return true;
  }
  // A burst is counted in packets, so it is kept short enough for lone retries to outlast it.
  if (dice_.Chance(faults.burst)) burst_left_[from_host] = dice_.Between(2, 12);
  if (dice_.Chance(faults.outage)) {
    down_until_[plane] =
        now + dice_.Spread(std::chrono::microseconds(5), std::chrono::milliseconds(10));
  }
  return dice_.Chance(faults.loss);
}

void NetworkFaults::Maltreat(SimPacket& packet, size_t from_host) {
  const FaultPlan& faults = scenario_.faults;
  Route& route = packet.datagram.route;
  packet.drop = Loses(from_host, route.plane);
  if (dice_.Chance(faults.reorder)) {
    packet.extra_delay = dice_.Spread(Duration::zero(), 4 * scenario_.network.delay);
  }
  // A duplicate does most harm once the state that would recognise it has moved on.
  if (dice_.Chance(faults.long_delay) || (packet.from_host != from_host && dice_.Chance(0.1))) {
    packet.extra_delay = dice_.Spread(scenario_.network.delay, faults.longest_delay);
  }
  if ((route.traffic_class & kEcnMask) != 0 && dice_.Chance(faults.mark)) {
    route.traffic_class |= kEcnCongested;
  }
  const bool corrupt = dice_.Chance(faults.corrupt);
  const std::span<std::byte> bytes = packet.datagram.bytes;
  if (journal_.tracing()) {
    journal_.Trace(absl::StrFormat(
        "  %d>%d%s plane %d: %s%s", from_host, packet.to_host,
        packet.from_host != from_host ? " by twin" : "", route.plane, validity::Summarize(bytes),
        packet.drop || corrupt           ? " (lost)"
        : packet.extra_delay.count() > 0 ? absl::StrFormat(" (+%d ns)", packet.extra_delay.count())
                                         : ""));
  }
  if (corrupt) {
    const uint64_t bit = dice_.Below(8 * bytes.size());
    bytes[bit / 8] ^= std::byte{1} << bit % 8;
  }
}

}  // namespace metaroce::simulation
