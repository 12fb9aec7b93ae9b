#include "tests/providers/dpdk/fake_nic.h"

#include <dlfcn.h>
#include <rte_ethdev.h>
#include <rte_flow.h>

#include <algorithm>
#include <cstring>
#include <list>
#include <span>
#include <vector>

// A prefix of a frame, and the bits of it that count.
struct rte_flow {  // NOLINT(readability-identifier-naming)
  std::vector<uint8_t> spec;
  std::vector<uint8_t> mask;

  bool Matches(const rte_mbuf* frame) const {
    const auto* bytes = static_cast<const uint8_t*>(frame->buf_addr) + frame->data_off;
    for (size_t i = 0; i < mask.size(); ++i) {
      if (i == frame->data_len || ((bytes[i] ^ spec[i]) & mask[i]) != 0) return false;
    }
    return true;
  }

  void Add(const rte_flow_item& item, size_t bytes) {
    spec.resize(spec.size() + bytes);
    mask.resize(spec.size());
    if (item.spec == nullptr) return;
    std::memcpy(&spec[spec.size() - bytes], item.spec, bytes);
    std::memcpy(&mask[mask.size() - bytes], item.mask, bytes);
  }

  // What the presence of a header says about the one before.
  void Imply(size_t offset, uint8_t value) {
    spec[offset] = value;
    mask[offset] = 0xff;
  }
};

namespace metaroce::testing {
namespace {

struct Filters {
  bool wants_isolation = false;
  bool isolated = false;
  std::list<rte_flow> rules;
};

Filters& TheFilters() {
  static Filters filters;
  return filters;
}

bool Faking() { return !TheFakeNic().driver.empty(); }
bool HasFlows() { return TheFakeNic().driver.find("mlx") != std::string::npos; }

void SplitInTwo(rte_mbuf* frame, uint16_t first_bytes) {
  rte_mbuf* const rest = rte_pktmbuf_copy(frame, frame->pool, first_bytes, UINT32_MAX);
  rte_pktmbuf_trim(frame, rest->data_len);
  std::memset(static_cast<char*>(frame->buf_addr) + frame->data_off + first_bytes, 0,
              rest->data_len);
  rte_pktmbuf_chain(frame, rest);
}

uint16_t FilterFrames(uint16_t /*port*/, uint16_t /*queue*/, rte_mbuf** frames, uint16_t count,
                      uint16_t /*most*/, void* /*context*/) {
  FakeNic& nic = TheFakeNic();
  const Filters& filters = TheFilters();
  uint16_t kept = 0;
  for (rte_mbuf* frame : std::span(frames, count)) {
    const auto takes = [&](const rte_flow& rule) { return rule.Matches(frame); };
    const uint32_t mtu = HasFlows() ? nic.configured_mtu : std::max<uint32_t>(nic.set_mtu, 1500);
    if ((filters.isolated && std::ranges::none_of(filters.rules, takes)) ||
        frame->pkt_len > mtu + RTE_ETHER_HDR_LEN) {
      rte_pktmbuf_free(frame);
      continue;
    }
    if (frame->data_len > nic.segment_bytes) SplitInTwo(frame, nic.segment_bytes);
    frames[kept++] = frame;
  }
  nic.frames_taken += kept;
  return kept;
}

int RefuseFlow(rte_flow_error* error, const char* message) {
  return rte_flow_error_set(error, ENOTSUP, RTE_FLOW_ERROR_TYPE_UNSPECIFIED, nullptr, message);
}

// False if the driver has no such item.
bool AddItem(const rte_flow_item& item, rte_flow& rule) {
  const bool mlx4 = TheFakeNic().driver == "net_mlx4";
  const size_t start = rule.spec.size();
  switch (item.type) {
    case RTE_FLOW_ITEM_TYPE_ETH:
      rule.Add(item, sizeof(rte_ether_hdr));
      return !mlx4 || rule.mask.back() == 0;
    case RTE_FLOW_ITEM_TYPE_IPV4:
      rule.Imply(start - 2, RTE_ETHER_TYPE_IPV4 >> 8);
      rule.Imply(start - 1, RTE_ETHER_TYPE_IPV4 & 0xff);
      rule.Add(item, sizeof(rte_ipv4_hdr));
      return true;
    case RTE_FLOW_ITEM_TYPE_IPV6:
      rule.Imply(start - 2, RTE_ETHER_TYPE_IPV6 >> 8);
      rule.Add(item, sizeof(rte_ipv6_hdr));
      return !mlx4;
    case RTE_FLOW_ITEM_TYPE_UDP:
      rule.Imply(sizeof(rte_ether_hdr) + (start > sizeof(rte_ipv6_hdr) ? 6 : 9), IPPROTO_UDP);
      rule.Add(item, sizeof(rte_udp_hdr));
      return true;
    default:
      return false;
  }
}

}  // namespace

FakeNic& TheFakeNic() {
  static FakeNic nic;
  return nic;
}

#define METAROCE_REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

int rte_eth_dev_info_get(uint16_t port, rte_eth_dev_info* info) {
  const int result = METAROCE_REAL(rte_eth_dev_info_get)(port, info);
  if (!Faking()) return result;
  info->driver_name = TheFakeNic().driver.c_str();
  info->max_rx_pktlen = 16384;
  info->max_mtu = 16384 - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN;
  return result;
}

int rte_eth_dev_configure(uint16_t port, uint16_t receive, uint16_t transmit,
                          const rte_eth_conf* settings) {
  TheFakeNic().configured_mtu = settings->rxmode.mtu;
  TheFilters().isolated = TheFilters().wants_isolation;
  return METAROCE_REAL(rte_eth_dev_configure)(port, receive, transmit, settings);
}

int rte_eth_dev_set_mtu(uint16_t /*port*/, uint16_t mtu) {
  if (mtu > TheFakeNic().most_mtu) return -EINVAL;
  TheFakeNic().set_mtu = mtu;
  return 0;
}

int rte_eth_dev_start(uint16_t port) {
  if (Faking()) rte_eth_add_rx_callback(port, 0, FilterFrames, nullptr);
  return METAROCE_REAL(rte_eth_dev_start)(port);
}

int rte_eth_allmulticast_enable(uint16_t /*port*/) {
  TheFakeNic().changed_modes = true;
  return 0;
}

int rte_flow_isolate(uint16_t /*port*/, int set, rte_flow_error* error) {
  if (!HasFlows()) return RefuseFlow(error, "Function not implemented");
  TheFilters().wants_isolation = set != 0;
  return 0;
}

rte_flow* rte_flow_create(uint16_t /*port*/, const rte_flow_attr* /*attributes*/,
                          const rte_flow_item* pattern, const rte_flow_action* /*actions*/,
                          rte_flow_error* error) {
  rte_flow rule;
  for (; pattern->type != RTE_FLOW_ITEM_TYPE_END; ++pattern) {
    if (HasFlows() && AddItem(*pattern, rule)) continue;
    RefuseFlow(error, "item not supported");
    return nullptr;
  }
  return &TheFilters().rules.emplace_back(rule);
}

int rte_flow_destroy(uint16_t /*port*/, rte_flow* rule, rte_flow_error* /*error*/) {
  TheFilters().rules.remove_if([&](const rte_flow& other) { return &other == rule; });
  return 0;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace metaroce::testing
