#include "providers/ibverbs/planes.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "hosts.h"
#include "providers/ibverbs/inventory.h"

namespace metaroce::ibverbs {
namespace {

using ::testing::HasSubstr;

GidEntry Gid(uint8_t port, uint8_t index, const char* text, uint32_t type, const char* interface,
             bool active = true) {
  return {{NetworkOf(HostOf(text), type), HostOf(text), index, port}, interface, active};
}

// The first plane as DEVICE:PORT:GID_INDEX, or else the error.
std::string Choose(const std::vector<std::string>& names) {
  constexpr uint32_t kV1 = IBV_GID_TYPE_ROCE_V1;
  constexpr uint32_t kV2 = IBV_GID_TYPE_ROCE_V2;
  const std::vector<DeviceEntry> devices = {
      {"nic0",
       1,
       {Gid(1, 0, "fe80::1", kV1, "eth0"), Gid(1, 1, "fe80::1", kV2, "eth0"),
        Gid(1, 2, "fd00::1", kV2, "eth0"), Gid(1, 4, "::ffff:10.0.0.1", kV1, "eth0"),
        Gid(1, 5, "::ffff:10.0.0.1", kV2, "eth0"), Gid(1, 6, "fd07::1", kV2, "eth0.7")}},
      {"nic1",
       2,
       {Gid(1, 0, "::ffff:10.0.1.1", kV2, "eth1", false), Gid(2, 0, "fe80::2", kV2, "eth2"),
        Gid(2, 1, "fd02::1", kV2, "eth2")}},
      {"bare"},
      {.name = "locked", .status = absl::FailedPreconditionError("cannot open locked")}};
  const auto planes = ChoosePlanes(names, devices);
  if (!planes.ok()) return std::string(planes.status().message());
  const auto& [device, source] = planes->front();
  return absl::StrCat(device, ":", int{source.port}, ":", int{source.gid_index});
}

TEST(IbverbsPlanes, PreferAnActivePortThenRoceV2ThenARoutableIpv4Address) {
  EXPECT_EQ(Choose({"nic0"}), "nic0:1:5");
  EXPECT_EQ(Choose({"nic1"}), "nic1:2:1");
}

TEST(IbverbsPlanes, TakeAPortAGidIndexAnInterfaceOrAnAddress) {
  EXPECT_EQ(Choose({"nic1:1"}), "nic1:1:0");
  EXPECT_EQ(Choose({"nic0:1:0"}), "nic0:1:0");
  EXPECT_EQ(Choose({"eth0.7"}), "nic0:1:6");
  EXPECT_EQ(Choose({"10.0.0.1"}), "nic0:1:5");
  EXPECT_EQ(Choose({"fd02::1"}), "nic1:2:1");
}

TEST(IbverbsPlanes, AWrongOneIsNamedWithWhatWouldDo) {
  EXPECT_THAT(Choose({}), HasSubstr("needs planes; name each plane as DEVICE[:PORT[:GID_INDEX]]"));
  for (const char* name : {"nic9", "127.0.0.1", "8", "", ":1"}) {
    EXPECT_THAT(Choose({name}), HasSubstr("from nic0, nic1, bare, locked")) << name;
  }
  for (const char* name : {"nic0:", "nic0:x", "nic0:1:-1", "nic0:1:2:3", "nic0:99999999999"}) {
    EXPECT_THAT(Choose({name}), HasSubstr("such as nic0:1:3")) << name;
  }
  EXPECT_EQ(Choose({"nic1:3"}), "nic1 has no port 3; it has 1 to 2");
  EXPECT_THAT(Choose({"nic0:1:3"}), HasSubstr("nic0:1:5 (10.0.0.1, RoCE v2 on IPv4)"));
  EXPECT_THAT(Choose({"bare"}), HasSubstr("no GID; bring its interface up with an IP address"));
  EXPECT_EQ(Choose({"locked"}), "cannot open locked");
  EXPECT_THAT(Choose({"nic0", "eth0"}), HasSubstr("'nic0' and 'eth0' are the same"));
}

TEST(IbverbsInventory, NamesTheFirstThingThatAHostLacks) {
  const std::filesystem::path root = absl::StrCat(::testing::TempDir(), "ibverbs-", getpid());
  for (const auto& [remedy, next] : {std::pair("modprobe rdma_rxe", "sys/class/infiniband/nic0"),
                                     {"modprobe ib_uverbs", "sys/class/infiniband_verbs/uverbs0"},
                                     {"--device /dev/infiniband", "dev/infiniband/uverbs0"},
                                     {"install ibverbs-providers", "dev"}}) {
    EXPECT_THAT(std::string(ExplainNoDevices(root).message()), HasSubstr(remedy));
    std::filesystem::create_directories(root / next);
  }
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace metaroce::ibverbs
