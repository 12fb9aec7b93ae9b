// A port on the interface `nic`, and the kernel's UDP on `far`, at the other end of a veth pair. A
// port stays until its process ends, so each test has a process and a network of its own.

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>

#include "absl/strings/str_cat.h"
#include "providers/dpdk/dpdk_provider.h"
#include "providers/dpdk/driver.h"
#include "providers/module/verbs_nic.h"
#include "providers/udp/udp_provider.h"
#include "tests/providers/dpdk/fake_nic.h"
#include "tests/providers/traffic.h"
#include "tests/support/matchers.h"
#include "tests/support/network_namespace.h"
#include "tests/support/waiting.h"

namespace metaroce::testing {
namespace {

using std::chrono::steady_clock;
using test::Eventually;

constexpr int kNoNamespaces = 77;

void OnALink(const FakeNic& nic, int mtu, const std::function<void()>& body) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    if (!test::EnterNewNetwork()) std::_Exit(kNoNamespaces);
    EXPECT_TRUE(test::Shell(absl::StrCat(
        "ip link add nic mtu ", mtu, " type veth peer name far mtu ", mtu,
        "; ip address add 10.0.0.1/24 dev far; ip address add fd00::1/64 dev far nodad",
        "; ip link set nic up; ip link set far up; ip link set lo up",
        "; until ip link show nic | grep -q 'state UP'; do sleep 0.01; done",
        "; echo 1 >/proc/sys/net/ipv4/conf/nic/arp_ignore")));
    TheFakeNic() = nic;
    body();
    std::fflush(stdout);
    std::_Exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  if (WIFEXITED(status) && WEXITSTATUS(status) == kNoNamespaces) GTEST_SKIP() << "no namespaces";
  EXPECT_EQ(status, 0);
}

Config OnNic(bool ipv6 = false, const char* arguments = "") {
  return {.provider = "dpdk",
          .planes = {ipv6 ? "net_af_packet0=fd00::2/64" : "net_af_packet0=10.0.0.2/24"},
          .dpdk_args = absl::StrCat("--no-huge --no-pci -m 96 --vdev=net_af_packet0,iface=nic,",
                                    "blocksz=69632,framesz=4352,framecnt=128", arguments)};
}

struct Ends {
  explicit Ends(const Config& config, bool ipv6 = false)
      : port(OpenDpdkProvider(config).value()),
        far(OpenUdpProvider({.planes = {ipv6 ? "fd00::1" : "10.0.0.1"}, .offload = false})
                .value()) {}

  // Each has an entropy value of its own.
  void ExpectCarried(Provider& from, Provider& to, size_t count, size_t bytes) const {
    std::vector<Packet> sent = MakePackets(count, bytes, RouteTo(to));
    for (size_t i = 0; i < count; ++i) sent[i].route.entropy = i;
    Send(from, sent, steady_clock::now());
    std::vector<Packet> got;
    Eventually([&] {
      Drain(from, steady_clock::now());
      for (Packet& packet : Drain(to, steady_clock::now())) got.push_back(std::move(packet));
      return got.size() >= count;
    });
    EXPECT_TRUE(std::ranges::is_permutation(BytesOf(got), BytesOf(sent))) << got.size();
  }

  std::unique_ptr<Provider> port;
  std::unique_ptr<Provider> far;
};

TEST(DpdkSharedNic, TakesOnlyItsOwnDatagramsAndHearsTheRestThroughTheKernel) {
  for (const bool ipv6 : {false, true}) {
    OnALink({.driver = "mlx5_pci"}, 1400, [ipv6] {
      const Ends ends(OnNic(ipv6), ipv6);
      // For another address, and for another port of ours.
      std::vector<Packet> others = MakePackets(2, 64, RouteTo(*ends.port));
      others[0].route.peer.host.back() = 3;
      ++others[1].route.peer.port;
      ASSERT_TRUE(
          test::Shell(absl::StrCat("ip neighbour add ", ipv6 ? "fd00::3" : "10.0.0.3",
                                   " dev far lladdr $(ip -br link show nic | awk '{print $3}')")));
      Send(*ends.far, others);
      ends.ExpectCarried(*ends.far, *ends.port, 3, 1000);
      ends.ExpectCarried(*ends.port, *ends.far, 3, 1000);

      Route closed = RouteTo(*ends.far);
      closed.peer.port = 9;
      Send(*ends.port, MakePackets(1, 64, closed), steady_clock::now());
      EXPECT_TRUE(Eventually([&] {
        Drain(*ends.port, steady_clock::now());
        return std::ranges::count(ends.port->TakeClosedPorts(), closed.peer) > 0;
      }));
      EXPECT_EQ(TheFakeNic().frames_taken, 3);
      EXPECT_FALSE(TheFakeNic().changed_modes);
    });
  }
}

TEST(DpdkSharedNic, KeepsTheKernelsMtuWhetherItIsLargerOrSmaller) {
  for (const int mtu : {1500, 9216}) {
    OnALink({.driver = "net_mlx4"}, mtu, [mtu] {
      const Ends ends(OnNic());
      EXPECT_EQ(TheFakeNic().configured_mtu, mtu);
      EXPECT_EQ(TheFakeNic().set_mtu, 0);
      EXPECT_EQ(ends.port->info().max_pdu, std::min(mtu, 4224) - 28);
      ends.ExpectCarried(*ends.port, *ends.far, 1, ends.port->info().max_pdu);
    });
  }
}

TEST(DpdkSharedNic, DoesNotOpenWhereItWouldTakeTheKernelsTraffic) {
  OnALink({.driver = "net_mana"}, 1500, [] {
    EXPECT_THAT(OpenDpdkProvider(OnNic()).status(), FailsSaying("cannot isolate", "provider udp"));
    EXPECT_EQ(TheFakeNic().configured_mtu, 0);

    TheFakeNic().driver = "net_mlx4";
    EXPECT_THAT(OpenDpdkProvider(OnNic(/*ipv6=*/true)).status(), FailsSaying("item not supported"));
    Config esun = OnNic();
    esun.encapsulation = Encapsulation::kEsun;
    EXPECT_THAT(OpenDpdkProvider(esun).status(), FailsSaying("the kernel's traffic"));
    TheFakeNic().driver = "mlx5_pci";
    EXPECT_EQ(OpenDpdkProvider(esun).status(), absl::OkStatus());

    EXPECT_THAT(OpenDpdkProvider(OnNic(false, " --vdev=net_tap0,remote=nic")).status(),
                FailsSaying("remote=", "net_af_packet"));
  });
}

TEST(DpdkNic, GetsItsMtuAndMayDeliverAFrameInPieces) {
  OnALink({.driver = "net_hns3", .segment_bytes = 4096}, 9000, [] {
    const Ends ends(OnNic());
    EXPECT_EQ(TheFakeNic().set_mtu, 4224);
    ends.ExpectCarried(*ends.far, *ends.port, 3, ends.port->info().max_pdu);
  });
}

TEST(DpdkNic, DoesWithoutJumboFramesIfItIsRefusedThem) {
  OnALink({.driver = "net_ixgbe_vf", .most_mtu = 1500}, 9000,
          [] { EXPECT_EQ(OpenDpdkProvider(OnNic()).value()->info().max_pdu, 1472); });
}

TEST(DpdkNic, ScattersOrLowersTheMtuToFitItsLongestBuffer) {
  dpdk::DriverTraits traits = {.max_mtu = 9000, .max_segment = 2048};
  EXPECT_EQ(dpdk::FitFrames(traits, 4224, {}).port_mtu, 2048 - 26);
  traits.scatters = true;
  const dpdk::FrameSizes sizes = dpdk::FitFrames(traits, 4224, {});
  EXPECT_EQ(std::tuple(sizes.mtu, sizes.scatter, sizes.segments), std::tuple(4224, true, 3));
  EXPECT_FALSE(dpdk::FitFrames(traits, 1000, {}).scatter);
}

TEST(DpdkAfPacket, ReadsEveryQueueAndLeavesTheInterfacesModesAlone) {
  OnALink({}, 1500, [] {
    Config config = OnNic(/*ipv6=*/true, ",qpairs=3");
    config.threads = 2;
    const Ends ends(config, /*ipv6=*/true);
    ends.ExpectCarried(*ends.far, *ends.port, 32, 100);
    EXPECT_FALSE(TheFakeNic().changed_modes);
  });
}

TEST(VerbsNic, IsNeverToBeBoundToVfioNorUsedUnderTheDropIn) {
  namespace fs = std::filesystem;
  const std::string root = absl::StrCat(::testing::TempDir(), "metaroce-sysfs-", getpid());
  const auto add = [&](const char* address, const char* vendor, const std::string& driver) {
    const fs::path device = root + "/sys/bus/pci/devices/" + address;
    fs::create_directories(device / "net" / "eth7");
    std::ofstream(device / "vendor") << vendor << "\n";
    fs::create_symlink("../../drivers/" + driver, device / "driver");
  };
  add("0000:3b:00.0", "0x15b3", "mlx5_core");
  add("0000:3b:00.1", "0x15b3", "vfio-pci");
  add("0000:5e:00.0", "0x8086", "vfio-pci");
  EXPECT_THAT(internal::CheckPortUnderDropIn("3B:00.0", root),
              FailsSaying("libibverbs", "--provider udp --planes eth7"));
  EXPECT_THAT(internal::AdviseOnVerbsNic("0000:3b:00.0", root),
              ::testing::HasSubstr("modprobe mlx5_ib"));
  EXPECT_THAT(internal::AdviseOnVerbsNic("0000:3b:00.1", root),
              ::testing::HasSubstr("-b mlx5_core"));
  for (const char* port : {"0000:5e:00.0", "net_memif0", ""}) {
    EXPECT_EQ(internal::CheckPortUnderDropIn(port, root), absl::OkStatus());
  }
  fs::remove_all(root);
}

}  // namespace
}  // namespace metaroce::testing
