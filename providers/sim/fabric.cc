#include "providers/sim/fabric.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/big_endian.h"
#include "metaroce/config.h"

namespace metaroce::sim {
namespace {

constexpr uint32_t kAddressPrefix = 0x73696d00;  // "sim"
constexpr size_t kReceiveBurst = 64;
constexpr double kMinLinkGbps = 1e-6;

SimOptions InRange(SimOptions options) {
  options.planes = std::clamp<size_t>(options.planes, 1, kMaxPlanes);
  options.link_gbps = std::max(kMinLinkGbps, options.link_gbps);
  options.delay = std::max(options.delay, Duration::zero());
  return options;
}

}  // namespace

Endpoint ToEndpoint(Port port) {
  Endpoint endpoint = {.port = kDefaultPort};
  BigEndianWriter writer(reinterpret_cast<std::byte*>(endpoint.host.data()));
  writer.Put<uint32_t>(kAddressPrefix);
  writer.Put<uint32_t>(static_cast<uint32_t>(port.plane));
  writer.Put<uint64_t>(port.host);
  return endpoint;
}

std::optional<Port> ToPort(const Endpoint& endpoint) {
  BigEndianReader reader(reinterpret_cast<const std::byte*>(endpoint.host.data()));
  if (reader.Get<uint32_t>() != kAddressPrefix || endpoint.port != kDefaultPort) return {};
  Port port;
  port.plane = reader.Get<uint32_t>();
  port.host = reader.Get<uint64_t>();
  return port;
}

absl::Status CheckOptions(const SimOptions& options) {
  const SimOptions in_range = InRange(options);
  if (options.planes != in_range.planes) {
    return absl::InvalidArgumentError(
        absl::StrCat("a simulated network has 1 to ", kMaxPlanes, " planes, not ", options.planes));
  }
  if (options.link_gbps != in_range.link_gbps) {
    return absl::InvalidArgumentError(
        absl::StrCat("link_gbps must be at least ", kMinLinkGbps, ", not ", options.link_gbps));
  }
  if (options.delay != in_range.delay) {
    return absl::InvalidArgumentError("a simulated network's delay must be zero or more");
  }
  return absl::OkStatus();
}

Fabric::Fabric(const SimOptions& options) : options_(InRange(options)), now_(options.start) {}

size_t Fabric::AddHost() {
  hosts_.emplace_back().links.resize(options_.planes);
  return hosts_.size() - 1;
}

void Fabric::Close(size_t host) {
  Host& closing = hosts_[host];
  closing.closed = true;
  TakeBack(closing);
  spare_.insert(spare_.end(), closing.inbox.begin(), closing.inbox.end());
  closing.inbox.clear();
}

void Fabric::SetPaused(size_t host, bool paused) {
  hosts_[host].paused = paused;
  Wake(host);
}

void Fabric::SetTap(std::function<void(SimPacket&)> tap) {
  tap_ = tap ? std::make_shared<std::function<void(SimPacket&)>>(std::move(tap)) : nullptr;
}

void Fabric::Send(size_t host, const Datagram& datagram) {
  Wake(host);
  Host& sender = hosts_[host];
  const size_t plane = datagram.route.plane;
  const std::optional<Port> to = ToPort(datagram.route.peer);
  if (plane >= options_.planes || datagram.bytes.size() > options_.max_pdu || !to ||
      to->plane != plane || to->host >= hosts_.size()) {
    ++sender.send_drops;
    return;
  }

  Packet* packet = NewPacket();
  packet->bytes.assign(datagram.bytes.begin(), datagram.bytes.end());
  const SimPacket seen = ShowToTap({host, to->host, {packet->bytes, datagram.route}}, *packet);
  packet->route = datagram.route;
  packet->route.peer = ToEndpoint({host, plane});
  packet->route.traffic_class = seen.datagram.route.traffic_class;
  packet->to_host = to->host;
  packet->switched = false;

  // What the tap drops is lost in the network, so it still takes its time on the sender's link.
  Time& idle_at = sender.links[plane].up_idle_at;
  idle_at = std::max(idle_at, now_) + TimeOnLink(packet->bytes.size());
  if (seen.drop) {
    spare_.push_back(packet);
    return;
  }
  Schedule(idle_at + options_.delay / 2 + std::max(seen.extra_delay, Duration::zero()), packet);
}

SimPacket Fabric::ShowToTap(SimPacket seen, Packet& packet) {
  if (!tap_) return seen;
  const auto tap = tap_;  // It may replace itself.
  (*tap)(seen);
  const std::span<const std::byte> bytes = seen.datagram.bytes;
  if (bytes.data() != packet.bytes.data() || bytes.size() != packet.bytes.size()) {
    packet.bytes = std::vector<std::byte>(bytes.begin(), bytes.end());
  }
  return seen;
}

std::span<const Datagram> Fabric::Receive(size_t host) {
  Wake(host);
  Host& receiver = hosts_[host];
  TakeBack(receiver);
  while (CanReceive(host) && receiver.burst.size() < kReceiveBurst) {
    Packet* packet = receiver.inbox.front();
    receiver.inbox.pop_front();
    receiver.inbox_bytes -= packet->bytes.size();
    receiver.lent.push_back(packet);
    receiver.burst.push_back({packet->bytes, packet->route});
  }
  return receiver.burst;
}

void Fabric::AddCounters(size_t host, Counters& counters) const {
  counters.send_drops += hosts_[host].send_drops;
  counters.receive_overflows += hosts_[host].receive_overflows;
}

void Fabric::Advance(Time limit) {
  while (!events_.empty() && events_.top().time <= limit) {
    now_ = events_.top().time;
    Packet* packet = events_.top().packet;
    events_.pop();
    const bool arriving = packet->switched;
    if (arriving) limit = now_;
    if (!(arriving ? Deliver(*packet) : Switch(*packet))) spare_.push_back(packet);
  }
  now_ = std::max(now_, limit);
}

bool Fabric::Switch(Packet& packet) {
  Time& idle_at = hosts_[packet.to_host].links[packet.route.plane].down_idle_at;
  const Time start = std::max(idle_at, now_);
  const double queued_bytes = static_cast<double>((start - now_).count()) * options_.link_gbps / 8;
  if (queued_bytes > static_cast<double>(options_.queue_bytes)) return false;
  if (queued_bytes > static_cast<double>(options_.ecn_bytes) &&
      (packet.route.traffic_class & kEcnMask) != 0) {
    packet.route.traffic_class |= kEcnCongested;
  }
  idle_at = start + TimeOnLink(packet.bytes.size());
  packet.switched = true;
  Schedule(idle_at + (options_.delay - options_.delay / 2), &packet);
  return true;
}

bool Fabric::Deliver(Packet& packet) {
  Host& receiver = hosts_[packet.to_host];
  if (receiver.closed) return false;
  const size_t capacity = options_.receive_capacity_bytes;
  if (capacity != 0 && receiver.inbox_bytes >= capacity) {
    ++receiver.receive_overflows;
    return false;
  }
  receiver.inbox.push_back(&packet);
  receiver.inbox_bytes += packet.bytes.size();
  Wake(packet.to_host);
  return true;
}

void Fabric::Wake(size_t host) {
  if (!std::exchange(hosts_[host].woken, true)) woken_.push_back(host);
}

void Fabric::TakeWoken(std::vector<size_t>& hosts) {
  hosts.clear();
  for (const size_t host : woken_) {
    if (std::exchange(hosts_[host].woken, false)) hosts.push_back(host);
  }
  woken_.clear();
}

Fabric::Packet* Fabric::NewPacket() {
  if (spare_.empty()) return &packets_.emplace_back();
  Packet* packet = spare_.back();
  spare_.pop_back();
  return packet;
}

void Fabric::TakeBack(Host& host) {
  spare_.insert(spare_.end(), host.lent.begin(), host.lent.end());
  host.lent.clear();
  host.burst.clear();
}

// Rounded up, so that no link beats its rate.
Duration Fabric::TimeOnLink(size_t bytes) const {
  const double ns = std::ceil(static_cast<double>(bytes) * 8 / options_.link_gbps);
  return Duration(static_cast<Duration::rep>(ns));
}

}  // namespace metaroce::sim
