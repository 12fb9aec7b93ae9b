#include "providers/sim/fabric.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "base/status.h"

namespace metaroce::sim {
namespace {

constexpr size_t kReceiveBurst = 64;
constexpr size_t kShortPacketBytes = 128;
constexpr size_t kBlockPackets = 256;
// Keeps the fabric's draws apart from the seeds that a network gives its devices.
constexpr uint64_t kSeedOffset = 0x666162726963;

}  // namespace

Fabric::Fabric(const SimOptions& options)
    : options_(InRange(options)),
      now_(options_.start),
      random_(options.seed ^ kSeedOffset),
      topology_(options_, random_.Next()) {}

size_t Fabric::AddHost() {
  topology_.AddHost();
  hosts_.emplace_back();
  return hosts_.size() - 1;
}

std::optional<ShardId> Fabric::OpenShard(size_t host) {
  auto& further = hosts_[host].further;
  const size_t index = std::ranges::find_if(further, &Listener::closed) - further.begin();
  if (index + 1 == kMaxShards) return std::nullopt;
  if (index == further.size()) further.emplace_back();
  further[index] = std::make_unique<Listener>();
  return ShardId{host, static_cast<uint8_t>(index + 1)};
}

void Fabric::Close(ShardId shard) {
  Listener& closing = At(shard);
  closing.closed = true;
  TakeBack(closing);
  for (Packet* packet : closing.inbox) Recycle(packet);
  hosts_[shard.host].in_inboxes -= closing.inbox.size();
  closing.inbox.clear();
  closing.inbox_bytes = 0;
}

void Fabric::SetPaused(size_t host, bool paused) {
  hosts_[host].paused = paused;
  Wake(host);
}

void Fabric::SetTap(std::function<void(SimPacket&)> tap) {
  tap_ = tap ? std::make_shared<std::function<void(SimPacket&)>>(std::move(tap)) : nullptr;
}

absl::Status Fabric::ChangeLinks(const SimLinks& links, const SimLinkChange& change) {
  METAROCE_RETURN_IF_ERROR(CheckChange(change));
  const std::vector<Topology::Chosen> chosen = topology_.Choose(links);
  if (chosen.empty()) return absl::InvalidArgumentError("the network has no such link");
  for (const auto& [link, host] : chosen) {
    link->Change(change);
    if (host && (change.gbps || change.carrier)) {
      hosts_[*host].first.ports_changed = true;
      for (const auto& listener : hosts_[*host].further) listener->ports_changed = true;
      Wake(*host);
    }
  }
  return absl::OkStatus();
}

double Fabric::WorkingGbps(const SimLinks& links) {
  double gbps = 0;
  for (const auto& [link, host] : topology_.Choose(links)) gbps += link->WorkingGbps();
  return gbps;
}

std::array<size_t, kMaxPlanes> Fabric::TakePeakQueueBytes() {
  return std::exchange(peak_queue_bytes_, {});
}

bool Fabric::CanReceive(size_t host) const {
  const Host& receiver = hosts_[host];
  if (receiver.paused || receiver.in_inboxes == 0) return false;
  return receiver.first.ReadableAt() <= now_ ||
         std::ranges::any_of(receiver.further,
                             [&](const auto& listener) { return listener->ReadableAt() <= now_; });
}

PortStatus Fabric::TakePorts(ShardId shard) {
  At(shard).ports_changed = false;
  PortStatus ports;
  for (size_t plane = 0; plane < options_.planes; ++plane) {
    const Link& link = topology_.HostLink({shard.host, plane});
    if (!link.carrier()) ports.up &= ~(1U << plane);
    if (options_.hide_link_rates) continue;
    ports.mbps[plane] = static_cast<uint32_t>(std::min(std::round(link.gbps() * 1000), 4e9));
  }
  return ports;
}

void Fabric::Send(ShardId shard, const Datagram& datagram) {
  const size_t host = shard.host;
  Wake(host);
  const Port from = {host, datagram.route.plane};
  const std::optional<Port> to = ToPort(options_, datagram.route.peer);
  if (from.plane >= options_.planes || datagram.bytes.size() > options_.max_pdu || !to ||
      (to->plane != from.plane && !options_.joined_planes) || to->host >= hosts_.size() ||
      !topology_.HostLink(from).carrier()) {
    ++At(shard).send_drops;
    return;
  }

  ++statistics_.sent;
  Packet* packet = NewPacket(datagram.bytes.size());
  packet->bytes.assign(datagram.bytes.begin(), datagram.bytes.end());
  const SimPacket seen = ShowToTap({host, to->host, {packet->bytes, datagram.route}}, *packet);
  packet->from = from;
  packet->to = *to;
  packet->from_instance = shard.instance;
  packet->to_instance = InstanceAt(datagram.route.peer);
  packet->frame_bytes = packet->bytes.size() + options_.frame_overhead;
  packet->entropy = datagram.route.entropy;
  packet->traffic_class = seen.datagram.route.traffic_class;
  packet->loss_survived = 0;

  Link& link = topology_.HostLink(from);
  if (seen.drop) {
    // It is lost in the network, so it still takes its time on the sender's link.
    link.Transmit(Direction::kUp, now_, packet->frame_bytes);
    return Recycle(packet);
  }
  const bool local = LeafOf(options_, host) == LeafOf(options_, to->host);
  const Duration delay =
      topology_.HostDistance(host) + std::clamp(seen.extra_delay, Duration::zero(), kMaxDelay);
  if (!Cross(*packet, link, Direction::kUp, local ? Stop::kLastLeaf : Stop::kFirstLeaf, delay)) {
    Recycle(packet);
  }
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

std::span<const Datagram> Fabric::Receive(ShardId shard) {
  Wake(shard.host);
  Host& host = hosts_[shard.host];
  Listener& receiver = host.At(shard.instance);
  TakeBack(receiver);
  if (host.paused || receiver.ReadableAt() > now_) return {};
  double bits = 0;
  while (!receiver.inbox.empty() && receiver.burst.size() < kReceiveBurst) {
    Packet* packet = receiver.inbox.front();
    receiver.inbox.pop_front();
    --host.in_inboxes;
    receiver.inbox_bytes -= packet->bytes.size();
    bits += 8.0 * packet->frame_bytes;
    receiver.lent.push_back(packet);
    receiver.burst.push_back(
        {packet->bytes,
         {ToEndpoint(options_, packet->from, packet->from_instance), packet->entropy,
          static_cast<uint8_t>(packet->to.plane), packet->traffic_class}});
  }
  if (options_.receive_gbps != 0) {
    receiver.busy_until = now_ + Duration(std::llround(bits / options_.receive_gbps));
  }
  return receiver.burst;
}

void Fabric::AddCounters(ShardId shard, Counters& counters) const {
  counters.send_drops += At(shard).send_drops;
  counters.receive_overflows += At(shard).receive_overflows;
}

void Fabric::Advance(Time limit) {
  while (!events_.empty() && events_.next_time() <= limit) {
    now_ = events_.next_time();
    Packet* packet = events_.Pop();
    if (packet->stop == Stop::kHost) limit = now_;
    if (!Arrive(*packet)) Recycle(packet);
  }
  now_ = std::max(now_, limit);
}

bool Fabric::Arrive(Packet& packet) {
  if (!Survives(packet)) {
    ++statistics_.lost;
    return false;
  }
  if (!packet.link->Admits(packet.direction, now_, packet.frame_bytes)) {
    ++statistics_.dropped;
    return false;
  }
  switch (packet.stop) {
    case Stop::kFirstLeaf:
      packet.spine = topology_.ChooseSpine(packet.from, packet.to, packet.entropy, random_);
      return Forward(packet, topology_.SpineLink(packet.from, packet.spine), Direction::kUp,
                     Stop::kSpine, topology_.LeafDistance(packet.from.host, packet.to.host));
    case Stop::kSpine:
      return Forward(packet, topology_.SpineLink(packet.to, packet.spine), Direction::kDown,
                     Stop::kLastLeaf, Duration::zero());
    case Stop::kLastLeaf:
      return Forward(packet, topology_.HostLink(packet.to), Direction::kDown, Stop::kHost,
                     topology_.HostDistance(packet.to.host));
    case Stop::kHost:
      break;
  }
  return Deliver(packet);
}

// A path loses packets at the rate of its worst link. So a link drops only the share of the packets
// that reach it which brings the loss so far up to its own.
bool Fabric::Survives(Packet& packet) {
  const Link& link = *packet.link;
  if (!link.works()) return false;
  const auto loss = static_cast<float>(link.loss());
  if (loss <= packet.loss_survived) return true;
  const float before = std::exchange(packet.loss_survived, loss);
  return !random_.Chance((loss - before) / (1 - before));
}

bool Fabric::Forward(Packet& packet, Link& link, Direction direction, Stop stop, Duration delay) {
  const size_t queued_bytes = link.QueuedBytes(direction, now_);
  size_t& peak =
      peak_queue_bytes_[direction == Direction::kUp ? packet.from.plane : packet.to.plane];
  peak = std::max(peak, queued_bytes);
  statistics_.peak_queue_bytes = std::max(statistics_.peak_queue_bytes, queued_bytes);
  if (queued_bytes > options_.queue_bytes) {
    ++statistics_.dropped;
    return false;
  }
  const uint8_t ecn = packet.traffic_class & kEcnMask;
  if (ecn != 0 && ecn != kEcnCongested && ShouldMark(queued_bytes)) {
    packet.traffic_class |= kEcnCongested;
    ++statistics_.marked;
  }
  return Cross(packet, link, direction, stop, delay);
}

bool Fabric::ShouldMark(size_t queued_bytes) {
  if (!options_.ecn || queued_bytes <= options_.ecn_bytes) return false;
  if (queued_bytes > options_.ecn_max_bytes) return true;
  const auto above = static_cast<double>(queued_bytes - options_.ecn_bytes);
  const auto ramp = static_cast<double>(options_.ecn_max_bytes - options_.ecn_bytes);
  return random_.Chance(options_.ecn_probability * above / ramp);
}

bool Fabric::Cross(Packet& packet, Link& link, Direction direction, Stop stop, Duration delay) {
  const Time sent = link.Transmit(direction, now_, packet.frame_bytes);
  if (!link.works()) {
    ++statistics_.lost;
    return false;
  }
  const Duration half = options_.delay / 2;
  packet.link = &link;
  packet.stop = stop;
  packet.direction = direction;
  events_.Push(now_, sent + delay + (direction == Direction::kUp ? half : options_.delay - half),
               &packet);
  return true;
}

bool Fabric::Deliver(Packet& packet) {
  Host& host = hosts_[packet.to.host];
  Listener& receiver = host.At(packet.to_instance);
  if (receiver.closed) {
    std::vector<Endpoint>& reported = At({packet.from.host, packet.from_instance}).closed_ports;
    const Endpoint port = ToEndpoint(options_, packet.to, packet.to_instance);
    if (options_.reports_closed_ports && std::ranges::count(reported, port) == 0) {
      reported.push_back(port);
    }
    return false;
  }
  const size_t capacity = options_.receive_capacity_bytes;
  if (capacity != 0 && receiver.inbox_bytes >= capacity) {
    ++receiver.receive_overflows;
    return false;
  }
  receiver.inbox.push_back(&packet);
  ++host.in_inboxes;
  receiver.inbox_bytes += packet.bytes.size();
  Wake(packet.to.host);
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

Fabric::Packet* Fabric::NewPacket(size_t bytes) {
  std::vector<Packet*>& spare = spare_[bytes > kShortPacketBytes ? 1 : 0];
  if (spare.empty()) {
    Packet* block = packets_.emplace_back(std::make_unique<Packet[]>(kBlockPackets)).get();
    for (size_t i = 0; i < kBlockPackets; ++i) spare.push_back(&block[i]);
  }
  Packet* packet = spare.back();
  spare.pop_back();
  // Rounded up, so that a few more bytes of headers need no new memory.
  packet->bytes.reserve((bytes + kShortPacketBytes - 1) / kShortPacketBytes * kShortPacketBytes);
  return packet;
}

void Fabric::Recycle(Packet* packet) {
  spare_[packet->bytes.capacity() > kShortPacketBytes ? 1 : 0].push_back(packet);
}

void Fabric::TakeBack(Listener& listener) {
  for (Packet* packet : listener.lent) Recycle(packet);
  listener.lent.clear();
  listener.burst.clear();
}

}  // namespace metaroce::sim
