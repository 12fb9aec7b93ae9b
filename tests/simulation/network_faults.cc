#include "tests/simulation/network_faults.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_format.h"
#include "tools/validity/form.h"

namespace metaroce::simulation {

NetworkFaults::NetworkFaults(SimNetwork& network, const Scenario& scenario,
                             validity::Checker& checker, Journal& journal, uint64_t seed)
    : network_(network),
      scenario_(scenario),
      checker_(checker),
      journal_(journal),
      faults_(scenario.faults),
      dice_(seed),
      planes_(scenario.hosts),
      burst_left_(scenario.hosts),
      cut_off_until_(scenario.hosts) {
  if (scenario.has_psp()) psp_.emplace(scenario.psp_key_file, journal);
  while ((faults_.duplicate > 0 || faults_.replays) && twins_.size() < scenario.hosts) {
    twins_.push_back(network.AddHost());
  }
  network.SetTap([this](SimPacket& packet) { OnPacket(packet); });
}

void NetworkFaults::OnPacket(SimPacket& packet) {
  const size_t hosts = scenario_.hosts;
  if (packet.from_host >= hosts) return Maltreat(packet, packet.from_host - hosts);

  const size_t to_host = packet.to_host % hosts;
  Check(packet, to_host);
  if (faults_.replays && packet.to_host == to_host) Remember(packet);
  if (dice_.Chance(faults_.duplicate)) SendFromTwin(packet, to_host);
  if (packet.to_host == to_host) return Maltreat(packet, packet.from_host);
  SendFromTwin(packet, to_host);
  packet.drop = true;
}

void NetworkFaults::Check(const SimPacket& packet, size_t to_host) {
  const std::span<const std::byte> bytes = packet.datagram.bytes;
  const std::optional<std::span<const std::byte>> pdu = psp_ ? psp_->Open(bytes) : bytes;
  if (!pdu) return;
  const auto summary = [&] { return validity::Summarize(*pdu, checker_.options().framing); };
  if (psp_ && journal_.tracing()) journal_.Trace("  the next holds " + summary());
  validity::Finding found = checker_.Check(network_.now(), packet.from_host, to_host, *pdu);
  // PSP holds a plane's first packets while those of other planes go. So the tap does not see the
  // order in which the engine sent them, and judges each by itself.
  if (psp_) {
    found = validity::CheckForm(*pdu, {*pdu, checker_.options().framing}, checker_.options());
  }
  if (found) {
    journal_.Fail(
        absl::StrFormat("host %d sent %s; %s", packet.from_host, summary(), found->ToString()));
  }
}

void NetworkFaults::SendFromTwin(const SimPacket& packet, size_t to_host) {
  Datagram copy = packet.datagram;
  if (packet.to_host != to_host) {
    const std::vector<Endpoint>& twin = twins_[to_host]->info().planes;
    auto& address = copy.route.peer.host;
    const size_t plane = std::ranges::find(twin, address, &Endpoint::host) - twin.begin();
    address = planes_[to_host].at(plane).host;
  }
  twins_[packet.from_host]->Send(network_.now(), {&copy, 1});
}

void NetworkFaults::Remember(const SimPacket& packet) {
  constexpr size_t kCopies = 6;
  const std::span<const std::byte> bytes = packet.datagram.bytes;
  Sample& sample = samples_[{packet.from_host, packet.to_host, bytes[0]}];
  if (sample.seen++ >= kCopies && dice_.Below(sample.seen) >= kCopies) return;
  Copy& copy = sample.copies.size() < kCopies ? sample.copies.emplace_back()
                                              : sample.copies[dice_.Below(kCopies)];
  copy.bytes.assign(bytes.begin(), bytes.end());
  copy.route = packet.datagram.route;
  copy.sent = network_.now();
}

void NetworkFaults::Replay(size_t host, size_t other_host) {
  // The checker can order timestamps only within half their range.
  constexpr Duration kOldest = std::chrono::seconds(1);
  const double share = dice_.OneOf({0.0, 0.1, 0.3, 1.0});
  replaying_ = true;
  for (auto& [key, sample] : samples_) {
    const auto [from, to, opcode] = key;
    if (std::minmax(from, to) != std::minmax(host, other_host)) continue;
    sample.seen = 0;
    for (Copy& copy : sample.copies) {
      if (!psp_ && network_.now() - copy.sent > kOldest) continue;
      const Datagram datagram = {copy.bytes, copy.route};
      if (dice_.Chance(share)) twins_[from]->Send(network_.now(), {&datagram, 1});
    }
  }
  replaying_ = false;
}

bool NetworkFaults::Loses(size_t from_host, uint8_t plane) {
  const Time now = network_.now();
  if (now < down_until_[plane] || (faults_.dead_planes >> plane & 1) != 0) return true;
  if (burst_left_[from_host] > 0) {
    --burst_left_[from_host];
    return true;
  }
  // A burst is counted in packets, so it is kept short enough for lone retries to outlast it.
  if (dice_.Chance(faults_.burst)) burst_left_[from_host] = dice_.Between(2, 12);
  if (dice_.Chance(faults_.outage)) {
    down_until_[plane] =
        now + dice_.Spread(std::chrono::microseconds(5), std::chrono::milliseconds(10));
  }
  return dice_.Chance(faults_.loss);
}

void NetworkFaults::Maltreat(SimPacket& packet, size_t from_host) {
  Route& route = packet.datagram.route;
  const Time now = network_.now();
  packet.drop = from_host == muted_ || now < cut_off_until_[from_host] ||
                now < cut_off_until_[packet.to_host % scenario_.hosts] ||
                Loses(from_host, route.plane) ||
                ((faults_.narrow_planes >> route.plane & 1) != 0 &&
                 packet.datagram.bytes.size() > faults_.narrow_pdu);
  if (dice_.Chance(faults_.reorder)) {
    packet.extra_delay = dice_.Spread(Duration::zero(), 4 * scenario_.network.delay);
  }
  // A duplicate does most harm once the state that would recognise it has moved on.
  if (dice_.Chance(faults_.long_delay) ||
      (packet.from_host != from_host && faults_.duplicate > 0 && dice_.Chance(0.1))) {
    packet.extra_delay = dice_.Spread(scenario_.network.delay, faults_.longest_delay);
  }
  if (replaying_ || (faults_.replays && now < delayed_until_ && dice_.Chance(0.5))) {
    packet.extra_delay = std::max(delayed_until_, now) - now +
                         dice_.Spread(Duration::zero(), 50 * scenario_.network.delay);
  }
  if ((route.traffic_class & kEcnMask) != 0 && dice_.Chance(faults_.mark)) {
    route.traffic_class |= kEcnCongested;
  }
  const bool corrupt = dice_.Chance(faults_.corrupt);
  const std::span<std::byte> bytes = packet.datagram.bytes;
  if (journal_.tracing()) {
    journal_.Trace(absl::StrFormat("  %d>%d%s plane %d: %s%s", from_host, packet.to_host,
                                   packet.from_host != from_host ? " by twin" : "", route.plane,
                                   psp_ ? "PSP" : validity::Summarize(bytes),
                                   packet.drop || corrupt ? " (lost)"
                                   : packet.extra_delay.count() > 0
                                       ? absl::StrFormat(" (+%d ns)", packet.extra_delay.count())
                                       : ""));
  }
  if (corrupt) {
    const uint64_t bit = dice_.Below(8 * bytes.size());
    bytes[bit / 8] ^= std::byte{1} << bit % 8;
  }
}

}  // namespace metaroce::simulation
