#include "providers/dpdk/plane.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "providers/dpdk/pool.h"

namespace metaroce::dpdk {
namespace {

constexpr Duration kResolutionTimeout = std::chrono::seconds(1);
// Each read is a system call, and a first packet waits for one.
constexpr Duration kControlInterval = std::chrono::microseconds(250);

}  // namespace

Plane::Plane(PlaneName name, Port& port, uint8_t index, uint16_t shard, Relay& relay,
             const Config& config, rte_mempool* pool)
    : name_(std::move(name)),
      port_(port),
      index_(index),
      shard_(shard),
      relay_(relay),
      sender_steers_(port.sender_steers()),
      first_udp_port_(config.udp_port),
      has_ip_(config.encapsulation == Encapsulation::kUdp),
      self_{port_.mac(), name_.address},
      framer_(config.encapsulation, self_.mac,
              has_ip_ ? Endpoint{self_.ip, config.udp_port + shard}
                      : ToEndpoint(self_.mac, config.encapsulation)),
      pool_(pool),
      transmit_(port),
      next_control_read_(shard == 0 && port.control_link() != nullptr ? Time::min() : kNever) {
  // A datagram for another shard is forwarded by the engine or, under PSP, by the relay.
  if (has_ip_) framer_.AcceptUdpPorts(config.udp_port, relay.shards());
  outgoing_.reserve(Port::kMaxBurst);
  looped_.reserve(kMaxLooped);
}

Plane::~Plane() {
  for (const Unresolved& waiting : unresolved_) rte_pktmbuf_free(waiting.frame);
  rte_pktmbuf_free_bulk(looped_.data(), looped_.size());
  rte_pktmbuf_free_bulk(outgoing_.data(), outgoing_.size());
}

absl::Status Plane::CheckReach(const Endpoint& peer) const {
  const auto refuse = [&](const char* reason) {
    return absl::InvalidArgumentError(
        absl::StrCat("plane ", name_.port, " cannot reach ", FormatIpEndpoint(peer), ": ", reason));
  };
  if (!has_ip_) {
    if (ToMac(peer.host) && peer.port == framer_.self().port) return absl::OkStatus();
    return refuse("give both ends the same encapsulation");
  }
  if (const char* reason = WhyUnreachable(self_.ip, peer)) return refuse(reason);
  if (!name_.NextHop(peer.host))
    return refuse("it is on another subnet; add @GATEWAY to the plane");
  return absl::OkStatus();
}

void Plane::Send(Time now, rte_mbuf* buffer, const Route& route) {
  if (recent_ && SameAddress(recent_->ip, route.peer.host)) {
    Wrap(buffer, route, recent_->mac, port_.offloads_checksums());
    Enqueue(now, buffer, QueueTo(route.peer.port));
  } else if (route.peer.host == framer_.self().host) {
    // No switch sends a frame back by the port that it came from.
    if (looped_.size() == kMaxLooped) return Drop(buffer);
    Wrap(buffer, route, self_.mac, /*offload=*/false);
    looped_.push_back(buffer);
  } else if (has_ip_) {
    SendByIp(now, buffer, route);
  } else if (const std::optional<MacAddress> mac = ToMac(route.peer.host)) {
    Wrap(buffer, route, *mac, /*offload=*/false);
    Enqueue(now, buffer, QueueTo(route.peer.port));
  } else {
    Drop(buffer);
  }
}

void Plane::SendByIp(Time now, rte_mbuf* buffer, const Route& route) {
  const std::optional<IpAddress> next_hop = name_.NextHop(route.peer.host);
  if (!next_hop) return Drop(buffer);
  const Neighbours::Found found = neighbours_.Find(now, *next_hop);
  if (found.ask) Ask(now, *next_hop);
  Wrap(buffer, route, found.mac.value_or(MacAddress{}), port_.offloads_checksums());
  if (found.mac) {
    recent_ = Station{*found.mac, route.peer.host};
    return Enqueue(now, buffer, QueueTo(route.peer.port));
  }
  if (unresolved_.size() == kMaxUnresolved) DropOldestUnresolved();
  unresolved_.push_back({buffer, QueueTo(route.peer.port), *next_hop, now + kResolutionTimeout});
}

void Plane::Wrap(rte_mbuf* buffer, const Route& route, const MacAddress& to, bool offload) const {
  const size_t headers = framer_.header_bytes();
  const std::span<std::byte> pdu = BytesOf(buffer);
  framer_.Wrap(pdu, route, to, offload ? Checksums::kOffloaded : Checksums::kSoftware);
  const size_t size = std::max(headers + pdu.size(), kMinFrameBytes);
  std::fill(pdu.data() + pdu.size(), pdu.data() + (size - headers), std::byte{0});
  buffer->data_off -= headers;
  SetSize(buffer, size);
  if (!offload) return;
  const bool ipv4 = IsIpv4(self_.ip);
  buffer->l2_len = kEthernetHeaderBytes;
  buffer->l3_len = ipv4 ? sizeof(rte_ipv4_hdr) : kIpv6HeaderBytes;
  buffer->ol_flags = RTE_MBUF_F_TX_UDP_CKSUM |
                     (ipv4 ? RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IP_CKSUM : RTE_MBUF_F_TX_IPV6);
}

void Plane::Enqueue(Time now, rte_mbuf* frame, uint16_t queue) {
  if (queue != outgoing_queue_) [[unlikely]] {
    Flush(now);
    outgoing_queue_ = queue;
  }
  outgoing_.push_back(frame);
  if (outgoing_.size() == Port::kMaxBurst) Flush(now);
}

void Plane::Flush(Time now) {
  recent_.reset();
  if (outgoing_.empty()) return;
  // A driver may keep what it is given without a carrier, and send it long after.
  if (up_ || port_.ReadLink().up) {
    transmit_.Send(now, outgoing_queue_, outgoing_);
  } else {
    for (rte_mbuf* frame : outgoing_) Drop(frame);
  }
  outgoing_.clear();
}

size_t Plane::Receive(std::span<rte_mbuf*, Port::kMaxBurst> frames) {
  if (looped_.empty()) return port_.Receive(shard_, frames);
  port_has_turn_ = !port_has_turn_;
  if (const size_t count = port_has_turn_ ? port_.Receive(shard_, frames) : 0; count > 0)
    return count;
  const auto count = std::min(std::ssize(looped_), std::ssize(frames));
  std::copy_n(looped_.begin(), count, frames.begin());
  looped_.erase(looped_.begin(), looped_.begin() + count);
  return count;
}

std::optional<Datagram> Plane::Accept(Time now, rte_mbuf* frame, ClosedPorts& closed) {
  // The first buffer has room for all of it, even where the NIC fills only a part.
  if (rte_pktmbuf_linearize(frame) != 0) return std::nullopt;
  std::optional<Datagram> datagram = framer_.Unwrap(BytesOf(frame));
  if (!datagram && has_ip_) AcceptControl(now, BytesOf(frame), closed);
  return datagram;
}

void Plane::ReadControlLink(Time now, ClosedPorts& closed) {
  next_control_read_ = now + kControlInterval;
  std::array<std::byte, KernelLink::kMaxFrameBytes> buffer = {};
  for (size_t i = 0; i < Port::kMaxBurst; ++i) {
    const std::span<const std::byte> frame = port_.control_link()->Receive(buffer);
    if (frame.empty()) return;
    AcceptControl(now, frame, closed);
  }
}

void Plane::AcceptControl(Time now, std::span<const std::byte> frame, ClosedPorts& closed) {
  if (const auto message = ReadResolution(frame)) Resolve(now, *message);
  if (const auto port = framer_.ReadClosedPort(frame)) {
    closed.Add(*port);
    relay_.Share(shard_, {.plane = index_, .closed_port = port});
  }
  port_.Notice(frame);
}

void Plane::Resolve(Time now, const Resolution& message) {
  const Station& sender = message.sender;
  if (sender == self_) return;
  const bool to_us = message.target == self_.ip;
  if (rte_mbuf* answer = message.request && to_us ? rte_pktmbuf_alloc(pool_) : nullptr) {
    SetSize(answer, WriteReply(self_, sender, BytesOf(answer).data()));
    Enqueue(now, answer, QueueTo(first_udp_port_));
  }
  Learn(now, message);
  relay_.Share(shard_, {.plane = index_, .resolution = message});
}

void Plane::Learn(Time now, const Resolution& message) {
  const Station& sender = message.sender;
  neighbours_.Learn(now, sender, message.target == self_.ip);
  std::erase_if(unresolved_, [&](const Unresolved& waiting) {
    if (waiting.next_hop != sender.ip) return false;
    std::memcpy(BytesOf(waiting.frame).data(), sender.mac.data(), sender.mac.size());
    Enqueue(now, waiting.frame, waiting.queue);
    return true;
  });
  Flush(now);
}

void Plane::Ask(Time now, const IpAddress& ip) {
  rte_mbuf* request = rte_pktmbuf_alloc(pool_);
  if (request == nullptr) return;
  SetSize(request, WriteRequest(self_, ip, BytesOf(request).data()));
  Enqueue(now, request, QueueTo(first_udp_port_));
}

LinkState Plane::Tick(Time now) {
  while (!unresolved_.empty() && unresolved_.front().expiry <= now) DropOldestUnresolved();
  const LinkState link = port_.ReadLink();
  const bool was_up = std::exchange(up_, link.up);
  if (was_up && !up_) transmit_.DropAll();
  // It saves the first packet a wait, and tells the gateway where this address now is.
  if (up_ && !was_up && has_ip_ && name_.gateway) {
    neighbours_.Find(now, *name_.gateway);
    Ask(now, *name_.gateway);
    Flush(now);
  }
  return link;
}

void Plane::Drop(rte_mbuf* frame) {
  rte_pktmbuf_free(frame);
  ++drops_;
}

void Plane::DropOldestUnresolved() {
  Drop(unresolved_.front().frame);
  unresolved_.pop_front();
}

}  // namespace metaroce::dpdk
