#include "providers/dpdk/steering.h"

#include <netinet/in.h>

#include <algorithm>
#include <array>

namespace metaroce::dpdk {
namespace {

// Others use IEEE 802's first experimental type too, so a mark follows it: "MRQC".
constexpr uint16_t kEtherTypeQueueCount = 0x88b5;
constexpr uint32_t kQueueCountMark = 0x4d525143;

rte_flow_item Item(rte_flow_item_type type, const void* spec = nullptr,
                   const void* mask = nullptr) {
  return {type, spec, nullptr, mask};
}

}  // namespace

std::unique_ptr<Steering> Steering::Create(uint16_t port, bool ipv6, uint32_t udp_port,
                                           uint16_t queues, bool spreads) {
  auto steering = std::make_unique<Steering>(port);
  rte_flow_item_udp udp = {};
  rte_flow_item_udp mask = {};
  mask.hdr.dst_port = UINT16_MAX;
  const std::array by_udp_port = {
      Item(RTE_FLOW_ITEM_TYPE_ETH), Item(ipv6 ? RTE_FLOW_ITEM_TYPE_IPV6 : RTE_FLOW_ITEM_TYPE_IPV4),
      Item(RTE_FLOW_ITEM_TYPE_UDP, &udp, &mask), Item(RTE_FLOW_ITEM_TYPE_END)};
  for (uint16_t queue = 1; queue < queues; ++queue) {
    udp.hdr.dst_port = htons(udp_port + queue);
    if (!steering->AddRule(0, by_udp_port, queue)) return nullptr;
  }
  const std::array any = {Item(RTE_FLOW_ITEM_TYPE_ETH), Item(RTE_FLOW_ITEM_TYPE_END)};
  if (spreads && !steering->AddRule(1, any, 0)) return nullptr;
  return steering;
}

Steering::~Steering() {
  rte_flow_error error = {};
  for (rte_flow* rule : rules_) rte_flow_destroy(port_, rule, &error);
}

bool Steering::AddRule(uint32_t priority, std::span<const rte_flow_item> pattern, uint16_t queue) {
  rte_flow_attr attributes = {};
  attributes.priority = priority;
  attributes.ingress = 1;
  const rte_flow_action_queue to = {queue};
  const std::array<rte_flow_action, 2> actions = {
      {{RTE_FLOW_ACTION_TYPE_QUEUE, &to}, {RTE_FLOW_ACTION_TYPE_END, nullptr}}};
  rte_flow_error error = {};
  rte_flow* rule = rte_flow_create(port_, &attributes, pattern.data(), actions.data(), &error);
  if (rule != nullptr) rules_.push_back(rule);
  return rule != nullptr;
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
