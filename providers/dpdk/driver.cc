#include "providers/dpdk/driver.h"

#include <rte_bus.h>
#include <rte_dev.h>
#include <rte_devargs.h>

#include <algorithm>
#include <map>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "providers/dpdk/headers.h"

namespace metaroce::dpdk {
namespace {

// What the kernel puts before the payload in a frame of a packet socket's ring.
constexpr uint32_t kPacketRingHeaderBytes = 80;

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

bool IsParavirtual(const std::string& driver) {
  const auto names = {"virtio", "vmxnet3", "net_ena", "net_gve", "netvsc"};
  return std::any_of(names.begin(), names.end(),
                     [&](const char* name) { return absl::StrContains(driver, name); });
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
            .interface = info.if_index,
            .mtu_remedy =
                "raise the interface's with `ip link set`, and give the device "
                "blocksz=69632,framesz=4352,framecnt=512"};
  }
  const std::string bus = rte_bus_name(rte_dev_bus(info.device));
  return {.max_mtu = std::min<uint32_t>(
              info.max_mtu, LessOrZero(info.max_rx_pktlen, RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN)),
          .physical = bus != "vdev" && !IsParavirtual(driver)};
}

}  // namespace metaroce::dpdk
