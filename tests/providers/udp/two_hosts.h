#ifndef METAROCE_TESTS_PROVIDERS_UDP_TWO_HOSTS_H_
#define METAROCE_TESTS_PROVIDERS_UDP_TWO_HOSTS_H_

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sched.h>

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/net/wait.h"
#include "base/unique_fd.h"
#include "tests/providers/traffic.h"
#include "tests/providers/udp/open.h"
#include "tests/support/network_namespace.h"

namespace metaroce::testing {

using test::EnterNewNetwork;
using test::Shell;

// Calls an idle provider only when it asks, and returns whether its first two ports became `up`.
inline bool PortsBecome(Provider& provider, uint16_t up) {
  const Time end = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while ((provider.ports().up & 0b11) != up) {
    const Time now = std::chrono::steady_clock::now();
    const bool readable = WaitReadable(provider.fd(), std::min(provider.deadline(), end) - now);
    if (!readable && provider.deadline() > end) return false;
    EXPECT_TRUE(provider.Receive(std::chrono::steady_clock::now()).empty());
  }
  return true;
}

// Two hosts, joined by two links: a0 to b0 with an MTU of 9000, and a1 to b1 with 1500.
class TwoHosts : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!EnterNewNetwork()) GTEST_SKIP() << "cannot make a network namespace";
    b_ = UniqueFd(open("/proc/thread-self/ns/net", O_RDONLY));
    ASSERT_TRUE(EnterNewNetwork());
    a_ = UniqueFd(open("/proc/thread-self/ns/net", O_RDONLY));
    for (const int link : {0, 1}) {
      const int mtu = link == 0 ? 9000 : 1500;
      // The kernel may take a second to act on the carrier of a veth whose ends have one index.
      if (!Shell(absl::StrCat("ip link add a", link, " index 1", link, " mtu ", mtu,
                              " type veth peer name b", link, " index 2", link, " mtu ", mtu,
                              " netns /proc/self/fd/", b_.get()))) {
        GTEST_SKIP() << "cannot make a veth pair; it takes iproute2";
      }
    }
    if (!Configure(b_, "b", 2) || !Configure(a_, "a", 1)) GTEST_SKIP() << "cannot add addresses";
    ASSERT_TRUE(AwaitReady(b_, 2));
    ASSERT_TRUE(AwaitReady(a_, 1));
  }

  // Leaves the process on host a, where a's provider opens its later sockets.
  std::unique_ptr<Provider> OpenOnB(std::vector<std::string> planes) {
    Enter(b_);
    auto provider = OpenUdp({.planes = std::move(planes)});
    Enter(a_);
    return provider;
  }

  bool ShellOnB(const std::string& script) {
    Enter(b_);
    const bool ok = Shell(script);
    Enter(a_);
    return ok;
  }

  bool AwaitAddressesOfA() { return AwaitReady(a_, 1); }

  static void ExpectEachPlaneWorks(Provider& a, Provider& b) {
    for (size_t plane = 0; plane < a.info().planes.size(); ++plane) {
      for (int round = 0; round < 20; ++round) {
        const auto sent = MakePackets(10, a.info().max_pdu, RouteTo(b, plane, 1, kEcnCapable));
        Send(a, sent);
        const auto received = Await(b, sent.size());
        ASSERT_TRUE(BytesOf(received) == BytesOf(sent)) << "plane " << plane;
        ASSERT_EQ(received.back().route.plane, plane);
        ASSERT_EQ(received.back().route.traffic_class, kEcnCapable);
        ASSERT_EQ(received.back().route.peer.host, a.info().planes[plane].host);
      }
    }
  }

 private:
  static void Enter(const UniqueFd& host) { ASSERT_EQ(setns(host.get(), CLONE_NEWNET), 0); }

  static bool Configure(const UniqueFd& host, const char* name, int number) {
    Enter(host);
    return Shell(absl::StrCat("h=", name, " n=", number, R"(
        ip link set lo up
        for i in 0 1; do
          ip address add 10.0.$i.$n/24 dev $h$i
          ip address add fd00:$i::$n/64 dev $h$i nodad
          ip address add fe80::$n/64 dev $h$i nodad
          ip link set $h$i up
        done)"));
  }

  // The kernel starts to serve an IPv6 address some time after its link comes up.
  static bool AwaitReady(const UniqueFd& host, int number) {
    Enter(host);
    return Shell(absl::StrCat("n=", number, R"sh(
        for try in $(seq 200); do
          if [ "$(ip -6 route show table local | grep -c "^local f.*::$n ")" = 4 ]; then exit 0; fi
          sleep 0.05
        done
        exit 1)sh"));
  }

  UniqueFd a_;
  UniqueFd b_;
};

}  // namespace metaroce::testing

#endif  // METAROCE_TESTS_PROVIDERS_UDP_TWO_HOSTS_H_
