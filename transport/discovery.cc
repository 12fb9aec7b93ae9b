#include "transport/discovery.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"

namespace metaroce::transport {
namespace {

// So many hellos at least fit in `discovery_timeout`, that loss does not pass for ignorance.
constexpr int kLeastTries = 32;

Endpoint ListenerOf(const DeviceContext& device, const decltype(Endpoint::host)& host,
                    uint32_t qp_number) {
  return device.provider.ListenerOf({host}, static_cast<uint8_t>(qp_number >> 16));
}

Duration LongestInterval(const TransportConfig& config) {
  return std::max<Duration>(config.discovery_timeout / kLeastTries, std::chrono::microseconds(1));
}

}  // namespace

absl::StatusOr<Reach> ReachOf(const Contact& contact, const DeviceContext& device) {
  if (contact.paths.empty()) return absl::InvalidArgumentError("the contact has no path");
  Reach reach = {{.provider = device.info.name,
                  .qp_number = contact.qp_number,
                  .mtu = contact.mtu,
                  .first_msn = contact.first_msn,
                  .first_csn = contact.first_csn}};
  std::vector<Endpoint>& planes = reach.address.planes;
  for (const Contact::Path& path : contact.paths) {
    if (path.plane >= device.ports.count()) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "there is no plane %d; this device has 0 to %d", path.plane, device.ports.count() - 1));
    }
    const Endpoint peer = ListenerOf(device, path.host, contact.qp_number);
    const size_t remote = std::find(planes.begin(), planes.end(), peer) - planes.begin();
    if (remote == kMaxPlanes) {
      return absl::InvalidArgumentError(
          absl::StrFormat("the contact names more than %d hosts", kMaxPlanes));
    }
    if (remote == planes.size()) planes.push_back(peer);
    reach.wiring[path.plane] |= PortBit(remote);
  }
  return reach;
}

wire::Hello HelloOf(const Address& ours) {
  wire::Hello hello = {.connected = true,
                       .declares_padding = ours.declares_padding,
                       .holds_writes = ours.holds_writes,
                       .marks_solicited = ours.marks_solicited,
                       .mtu = static_cast<uint16_t>(ours.mtu),
                       .max_responses = ours.max_responses,
                       .receive_capacity = ours.receive_capacity};
  for (const Endpoint& plane : ours.planes) hello.hosts.push_back(plane.host);
  return hello;
}

void SendHello(DeviceContext& device, const wire::BaseHeader& base, const wire::Hello& hello,
               const Route& route) {
  const std::vector<std::byte> data = wire::EncodeHello(hello);
  device.replies.Add(
      wire::ControlPacket{.base = base, .control = {wire::ControlType::kHello}, .payload = data},
      route);
}

Discovery::Discovery(const Link& link, Contact contact, const Wiring& wiring, Time now)
    : link_(link),
      contact_(std::move(contact)),
      wiring_(wiring),
      interval_(std::min(link.config.initial_rtt, LongestInterval(link.config))),
      ask_at_(now + interval_) {}

Endpoint Discovery::ListenerAt(const decltype(Endpoint::host)& host) const {
  return ListenerOf(link_.device, host, contact_.qp_number);
}

Route Discovery::NextRoute() {
  const Contact::Path& path = contact_.paths[asked_ % contact_.paths.size()];
  return {ListenerAt(path.host), static_cast<uint16_t>(asked_++), path.plane,
          static_cast<uint8_t>(link_.config.data_dscp << 2)};
}

std::optional<Reach> Discovery::OnHello(const wire::Hello& hello) {
  understood_ = true;
  if (learned_ || !hello.connected || hello.hosts.size() > kMaxPlanes || !IsMtu(hello.mtu)) {
    return std::nullopt;
  }
  learned_ = true;
  Reach reach = *ReachOf(contact_, link_.device);
  Address& peer = reach.address;
  peer.mtu = hello.mtu;
  peer.receive_capacity = hello.receive_capacity;
  peer.max_responses = hello.max_responses;
  peer.declares_padding = hello.declares_padding;
  peer.holds_writes = hello.holds_writes;
  peer.marks_solicited = hello.marks_solicited;
  LearnPlanes(hello, reach);
  return reach;
}

// The peer's own numbering of its ports is the one that its acks use (§8.5.7).
void Discovery::LearnPlanes(const wire::Hello& hello, Reach& reach) const {
  Wiring wiring = {};
  PortSet given = 0;
  for (const Contact::Path& path : contact_.paths) {
    const size_t remote =
        std::find(hello.hosts.begin(), hello.hosts.end(), path.host) - hello.hosts.begin();
    // Something translates addresses, so the peer's are of no use here.
    if (remote == hello.hosts.size()) return;
    wiring[path.plane] |= PortBit(remote);
    given |= PortBit(remote);
  }

  std::vector<Endpoint> planes;
  for (const auto& host : hello.hosts) planes.push_back(ListenerAt(host));
  for (uint8_t local = 0; local < link_.device.ports.count() && contact_.paths.size() == 1;
       ++local) {
    for (uint8_t remote = 0; remote < static_cast<uint8_t>(planes.size()); ++remote) {
      if (IsWired(wiring_, {local, remote}) &&
          link_.device.provider.CheckPeer(local, planes[remote]).ok()) {
        wiring[local] |= PortBit(remote);
        reach.unproven |= PortBit(remote) & ~given;
      }
    }
  }
  reach.address.planes = std::move(planes);
  reach.wiring = wiring;
}

Discovery::Step Discovery::HandleTimer(Time now) {
  const TransportConfig& config = link_.config;
  waited_ += interval_;
  if (waited_ >= (understood_ ? config.hrnr_timeout : config.discovery_timeout)) {
    return understood_ && !learned_ ? Step::kPeerNotReady : Step::kGoOn;
  }
  interval_ = std::min(2 * interval_, LongestInterval(config));
  ask_at_ = now + interval_;
  return Step::kAskAgain;
}

}  // namespace metaroce::transport
