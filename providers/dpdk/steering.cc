#include "providers/dpdk/steering.h"

#include <netinet/in.h>
#include <rte_errno.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/status.h"

namespace metaroce::dpdk {
namespace {

// Others use IEEE 802's first experimental type too, so a mark follows it: "MRQC".
constexpr uint16_t kEtherTypeQueueCount = 0x88b5;
constexpr uint32_t kQueueCountMark = 0x4d525143;

rte_flow_item Item(rte_flow_item_type type, const void* spec = nullptr,
                   const void* mask = nullptr) {
  return {type, spec, nullptr, mask};
}

absl::Status FlowRefusal(const rte_flow_error& error) {
  return absl::FailedPreconditionError(error.message != nullptr ? error.message
                                                                : rte_strerror(rte_errno));
}

// The types of these fields differ between releases of DPDK.
template <typename Field>
void MatchExactly(Field& spec, Field& mask, const void* value) {
  std::memcpy(&spec, value, sizeof(Field));
  std::memset(&mask, 0xff, sizeof(Field));
}

template <typename Fields>
struct Match {
  Fields spec = {};
  Fields mask = {};

  rte_flow_item AsItem(rte_flow_item_type type, bool given = true) const {
    return given ? Item(type, &spec, &mask) : Item(type);
  }
};

}  // namespace

absl::Status Isolate(uint16_t port) {
  rte_flow_error error = {};
  return rte_flow_isolate(port, 1, &error) == 0 ? absl::OkStatus() : FlowRefusal(error);
}

absl::StatusOr<std::unique_ptr<Steering>> Steering::Create(uint16_t port, const Destination& ours,
                                                           uint16_t queues, Others others) {
  auto steering = std::make_unique<Steering>(port);
  const bool isolated = others == Others::kKernel;
  for (uint16_t queue = isolated ? 0 : 1; queue < queues; ++queue) {
    METAROCE_RETURN_IF_ERROR(steering->AddShard(ours, queue, isolated));
  }
  const std::array any = {Item(RTE_FLOW_ITEM_TYPE_ETH), Item(RTE_FLOW_ITEM_TYPE_END)};
  if (others == Others::kAnyQueue) METAROCE_RETURN_IF_ERROR(steering->AddRule(1, any, 0));
  return steering;
}

// Only an isolated port matches addresses, which other NICs may not take in one rule with a port.
// mlx4 would take a rule without the MAC address for one that matches every frame, and refuses one
// with an EtherType.
absl::Status Steering::AddShard(const Destination& ours, uint16_t queue, bool isolated) {
  const rte_flow_item end = Item(RTE_FLOW_ITEM_TYPE_END);
  Match<rte_flow_item_eth> ethernet;
  MatchExactly(ethernet.spec.hdr.dst_addr, ethernet.mask.hdr.dst_addr, ours.mac.data());
  const rte_flow_item link = ethernet.AsItem(RTE_FLOW_ITEM_TYPE_ETH, isolated);
  if (!ours.has_ip()) {
    ethernet.spec.hdr.ether_type = htons(ours.ether_type);
    ethernet.mask.hdr.ether_type = UINT16_MAX;
    return AddRule(0, std::array{link, end}, queue);
  }
  Match<rte_flow_item_ipv4> ipv4;
  ipv4.spec.hdr.dst_addr =
      htonl(HeaderReader(std::as_bytes(std::span(ours.ip).last<4>()).data()).Get<uint32_t>());
  ipv4.mask.hdr.dst_addr = UINT32_MAX;
  Match<rte_flow_item_ipv6> ipv6;
  MatchExactly(ipv6.spec.hdr.dst_addr, ipv6.mask.hdr.dst_addr, ours.ip.data());
  Match<rte_flow_item_udp> udp;
  udp.spec.hdr.dst_port = htons(ours.udp_port + queue);
  udp.mask.hdr.dst_port = UINT16_MAX;
  const rte_flow_item ip = ours.ipv6() ? ipv6.AsItem(RTE_FLOW_ITEM_TYPE_IPV6, isolated)
                                       : ipv4.AsItem(RTE_FLOW_ITEM_TYPE_IPV4, isolated);
  return AddRule(0, std::array{link, ip, udp.AsItem(RTE_FLOW_ITEM_TYPE_UDP), end}, queue);
}

Steering::~Steering() {
  rte_flow_error error = {};
  for (rte_flow* rule : rules_) rte_flow_destroy(port_, rule, &error);
}

absl::Status Steering::AddRule(uint32_t priority, std::span<const rte_flow_item> pattern,
                               uint16_t queue) {
  rte_flow_attr attributes = {};
  attributes.priority = priority;
  attributes.ingress = 1;
  const rte_flow_action_queue to = {queue};
  const std::array<rte_flow_action, 2> actions = {
      {{RTE_FLOW_ACTION_TYPE_QUEUE, &to}, {RTE_FLOW_ACTION_TYPE_END, nullptr}}};
  rte_flow_error error = {};
  rte_flow* rule = rte_flow_create(port_, &attributes, pattern.data(), actions.data(), &error);
  if (rule == nullptr) return FlowRefusal(error);
  rules_.push_back(rule);
  return absl::OkStatus();
}

// It is addressed to its own sender, so that no bridge passes it on.
size_t WriteQueueCount(const MacAddress& self, uint16_t queues, std::byte* frame) {
  std::fill_n(frame, kMinFrameBytes, std::byte{0});
  HeaderWriter out(frame);
  out.PutEthernet(self, self, kEtherTypeQueueCount);
  out.Put<uint32_t>(kQueueCountMark);
  out.Put<uint16_t>(queues);
  return kMinFrameBytes;
}

std::optional<uint16_t> ReadQueueCount(std::span<const std::byte> frame) {
  if (frame.size() < kMinFrameBytes) return std::nullopt;
  HeaderReader in(frame.data() + 2 * sizeof(MacAddress));
  if (in.Get<uint16_t>() != kEtherTypeQueueCount || in.Get<uint32_t>() != kQueueCountMark) {
    return std::nullopt;
  }
  return in.Get<uint16_t>();
}

}  // namespace metaroce::dpdk
