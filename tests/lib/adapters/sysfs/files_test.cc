// What the device's files hold. It runs under `metaroce run`, on two planes.

#include <arpa/inet.h>
#include <net/if.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>

#include "tests/lib/adapters/verbs/fixture.h"

namespace metaroce::test {
namespace {

constexpr char kPortFiles[] = "/sys/class/infiniband/metaroce0/ports/1/";

std::string OfPort(const std::string& name) {
  std::string line;
  std::getline(std::ifstream(kPortFiles + name), line);
  return line;
}

uint64_t Counter(const std::string& name) { return std::stoull(OfPort(name)); }

TEST(SysfsFiles, GidsAndTheirInterfacesAreThoseOfTheQueries) {
  const std::string before_opening = OfPort("gids/1");
  EXPECT_EQ(before_opening, "0000:0000:0000:0000:0000:ffff:7f00:0009");
  const Host host;
  for (const int index : {0, 1}) {
    ibv_gid_entry entry = {};
    ASSERT_EQ(ibv_query_gid_ex(host.context, 1, index, &entry, 0), 0);
    const std::string number = std::to_string(index);
    ibv_gid gid = {};
    ASSERT_EQ(inet_pton(AF_INET6, OfPort("gids/" + number).c_str(), &gid), 1);
    EXPECT_EQ(std::memcmp(&gid, &entry.gid, sizeof(gid)), 0);
    EXPECT_EQ(OfPort("gid_attrs/types/" + number), "RoCE v2");
    EXPECT_EQ(if_nametoindex(OfPort("gid_attrs/ndevs/" + number).c_str()), entry.ndev_ifindex);
    EXPECT_EQ(OfPort("../../device/net/lo/ifindex"), std::to_string(entry.ndev_ifindex));
  }
  EXPECT_FALSE(std::filesystem::exists(kPortFiles + std::string("gids/2")));
  EXPECT_EQ(OfPort("state"), "4: ACTIVE");
  EXPECT_EQ(OfPort("pkeys/0"), "0xffff");
}

TEST(SysfsFiles, TheRateIsThePorts) {
  const Variable planes("METAROCE_PLANES", "4");
  const Variable rate("METAROCE_LINK_GBPS", "25");
  EXPECT_EQ(OfPort("rate"), "100 Gb/sec (4X EDR)");
}

TEST(SysfsFiles, ADeviceThatCannotOpenIsDown) {
  const Variable planes("METAROCE_PLANES", "absent0");
  EXPECT_EQ(OfPort("state"), "1: DOWN");
  EXPECT_TRUE(std::filesystem::is_empty(kPortFiles + std::string("gids")));
}

using SysfsCounters = TwoHosts;

TEST_F(SysfsCounters, FollowEachTransferAndOutlastTheirDevices) {
  constexpr uint32_t kBytes = 40000;
  Connect(a_, b_);
  const uint64_t first = Counter("counters/port_rcv_data");
  const std::filesystem::path before = std::filesystem::current_path();
  std::filesystem::current_path(kPortFiles + std::string("counters"));
  for (uint64_t writes = 1; writes <= 3; ++writes) {
    ASSERT_EQ(Perform(a_, To(IBV_WR_RDMA_WRITE, 0, kBytes)), IBV_WC_SUCCESS);
    uint64_t words = 0;
    std::ifstream("port_rcv_data") >> words;
    EXPECT_EQ(words - first, writes * kBytes / 4);
  }
  std::filesystem::current_path(before);
  ASSERT_EQ(Perform(a_, To(IBV_WR_RDMA_WRITE, 0, kBytes)), IBV_WC_SUCCESS);
  a_.Close();
  b_.Close();
  EXPECT_EQ(Counter("counters/port_rcv_data") - first, kBytes);
  EXPECT_GE(Counter("counters/port_xmit_data"), kBytes);
  EXPECT_EQ(Counter("hw_counters/data_packets_sent"), Counter("counters/port_xmit_packets"));
}

}  // namespace
}  // namespace metaroce::test
