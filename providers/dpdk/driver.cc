#include "providers/dpdk/driver.h"

#include <rte_bus.h>
#include <rte_dev.h>
#include <rte_devargs.h>

#include <algorithm>
#include <initializer_list>
#include <map>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "providers/dpdk/headers.h"
#include "providers/dpdk/pool.h"

namespace metaroce::dpdk {
namespace {

// What the kernel puts before the payload in a frame of a packet socket's ring.
constexpr uint32_t kPacketRingHeaderBytes = 80;
// Drivers leave room for two VLAN tags.
constexpr uint32_t kMostFramingBytes = RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN + RTE_ETHER_CRC_LEN;

class DeviceArguments {
 public:
  explicit DeviceArguments(const rte_device* device) {
    const rte_devargs* given = rte_dev_devargs(device);
    if (given == nullptr || given->args == nullptr) return;
    for (const absl::string_view item : absl::StrSplit(given->args, ',')) {
      values_.insert(absl::StrSplit(item, absl::MaxSplits('=', 1)));
    }
  }

  std::string Text(const char* key) const { return values_.contains(key) ? values_.at(key) : ""; }
  uint32_t Number(const char* key, uint32_t otherwise) const {
    uint32_t number = 0;
    return absl::SimpleAtoi(Text(key), &number) ? number : otherwise;
  }

 private:
  std::map<std::string, std::string> values_;
};

uint32_t LessOrZero(uint32_t bytes, uint32_t taken) { return bytes - std::min(bytes, taken); }

bool IsOneOf(const std::string& driver, std::initializer_list<const char*> names) {
  return std::any_of(names.begin(), names.end(),
                     [&](const char* name) { return absl::StrContains(driver, name); });
}

// DPDK has the field from 23.11 on.
uint32_t MaxSegment(const auto& info) {
  if constexpr (requires { info.max_rx_bufsize; }) {
    return info.max_rx_bufsize;
  } else {
    return UINT32_MAX;
  }
}

}  // namespace

// The defaults are the drivers' own.
DriverTraits TraitsOf(const rte_eth_dev_info& info) {
  const std::string driver = info.driver_name;
  const DeviceArguments arguments(info.device);
  if (driver == "net_memif") {
    const std::string role = arguments.Text("role");
    const uint32_t ring = 1U << std::min(arguments.Number("rsize", 10), 14U);
    return {.max_mtu = LessOrZero(arguments.Number("bsize", 2048), kEthernetHeaderBytes),
            .own_ring = ring,
            .memif = true,
            .memif_client = role != "server" && role != "master",
            .mtu_remedy = "give both ends bsize=4352"};
  }
  if (driver == "net_af_packet") {
    return {.max_mtu = LessOrZero(arguments.Number("framesz", 2048), kPacketRingHeaderBytes),
            .own_ring = arguments.Number("framecnt", 512),
            .spread_queues = info.max_rx_queues,
            .interface = info.if_index,
            .mtu_remedy =
                "raise the interface's with `ip link set`, and give the device "
                "blocksz=69632,framesz=4352,framecnt=512"};
  }
  const std::string bus = rte_bus_name(rte_dev_bus(info.device));
  const bool paravirtual = IsOneOf(driver, {"virtio", "vmxnet3", "net_ena", "net_gve", "netvsc"});
  const bool bifurcated = IsOneOf(driver, {"mlx4", "mlx5", "net_mana", "net_af_xdp"});
  return {
      .max_mtu = std::min<uint32_t>(
          info.max_mtu, LessOrZero(info.max_rx_pktlen, RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN)),
      .min_mtu = info.min_mtu,
      .max_segment = MaxSegment(info),
      .scatters = (info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER) != 0,
      .interface = bifurcated ? info.if_index : 0,
      .bifurcated = bifurcated,
      .physical = bus != "vdev" && !paravirtual,
      .mtu_remedy = bifurcated ? "raise its interface's with `ip link set`" : "use another port"};
}

FrameSizes FitFrames(const DriverTraits& traits, uint32_t wanted_mtu,
                     std::optional<uint32_t> kernel_mtu) {
  uint32_t mtu = std::min<uint32_t>(
      {traits.max_mtu, kBufferBytes - kEthernetHeaderBytes, kernel_mtu.value_or(UINT32_MAX)});
  if (traits.own_ring > 0) return {.mtu = mtu, .buffer_bytes = kBufferBytes};

  mtu = std::min(mtu, std::max<uint32_t>({wanted_mtu, RTE_ETHER_MTU, traits.min_mtu}));
  if (!traits.scatters) mtu = std::min(mtu, LessOrZero(traits.max_segment, kMostFramingBytes));
  // mlx5 sets the kernel's MTU to the one that it is configured with.
  const uint32_t port_mtu = kernel_mtu.value_or(mtu);
  const uint32_t port_frame = port_mtu + kMostFramingBytes;
  return {.mtu = mtu,
          .port_mtu = port_mtu,
          .buffer_bytes = std::max(kBufferBytes, port_frame),
          .segments = (mtu + kMostFramingBytes - 1) / std::max(traits.max_segment, 1U) + 1,
          .scatter = traits.scatters && port_frame > traits.max_segment};
}

}  // namespace metaroce::dpdk
