// fork(), death and cancellation, and the settings, which only a new process reads.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <pthread.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "fixture.h"
#include "tests/support/descriptors.h"
#include "tests/support/network_namespace.h"
#include "tests/support/process.h"

namespace metaroce::cm_test {
namespace {

pid_t Fork(const std::function<void()>& body) {
  const pid_t child = test::ForkToRun();
  Must(child >= 0, "fork");
  if (child != 0) return child;
  alarm(120);
  try {
    body();
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
  std::fflush(nullptr);
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

int Wait(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

void ExpectWith(const char* variable, const char* value, const std::function<void()>& body) {
  const pid_t child = Fork([&] {
    setenv(variable, value, 1);
    body();
  });
  EXPECT_EQ(Wait(child), 0);
}

TEST(CmProcess, AChildThatTidiesUpLeavesItsParentConnected) {
  Pair pair;
  const pid_t child = Fork([&] {
    EXPECT_EQ(ErrorOf(rdma_disconnect(pair.active)), EINVAL);
    EXPECT_TRUE(Pair().Carries());
    pair.client.Destroy(pair.active);
    pair.server.Destroy(pair.listener);
    rdma_destroy_event_channel(pair.client.channel());
  });
  EXPECT_EQ(Wait(child), 0);
  EXPECT_TRUE(pair.Carries());
  EXPECT_FALSE(pair.server.HasEvent());
  pair.client.Connect(PortOf(pair.listener));
  EXPECT_NE(pair.server.Accept(), pair.passive);
}

TEST(CmProcess, TheDeathOfAPeerIsADisconnectionThoughItsChildLives) {
  Side server;
  const uint16_t port = PortOf(server.Listen());
  std::array<int, 2> ends = {};
  ASSERT_EQ(pipe(ends.data()), 0);
  const UniqueFd test_is_over(ends[0]);
  const UniqueFd held_by_test(ends[1]);
  const pid_t child = Fork([&] {
    close(held_by_test.get());
    Side client;
    client.Connect(port);
    client.Await(RDMA_CM_EVENT_ESTABLISHED);
    Fork([&] {
      char byte = 0;
      EXPECT_EQ(read(test_is_over.get(), &byte, 1), 0);
    });
    raise(SIGKILL);
  });
  rdma_cm_id* passive = server.Accept();
  server.Await(RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_EQ(server.Await(RDMA_CM_EVENT_DISCONNECTED).id, passive);
  EXPECT_EQ(WTERMSIG(Wait(child)), SIGKILL);
}

bool exit_during_fork = false;

// Before the libraries add their handlers, so that this one runs with their locks held.
void WatchForks() {
  pthread_atfork([] { exit_during_fork ? std::exit(0) : void(); }, nullptr, nullptr);
}
[[gnu::used, gnu::section(".preinit_array")]] void (*watch_forks)() = WatchForks;

// As the signal handler of qperf's server does.
TEST(CmProcess, AProgramMayExitInTheMiddleOfAFork) {
  const pid_t child = Fork([] {
    exit_during_fork = true;
    Fork([] {});
    ADD_FAILURE() << "it did not exit";
  });
  EXPECT_EQ(Wait(child), 0);
}

// Most of the time the signal finds the thread inside a call, with the library's lock held.
TEST(CmProcess, ASignalHandlerMayExitWhileStaticObjectsHoldIds) {
  for (int round = 0; round < 16; ++round) {
    const pid_t child = Fork([] {
      static Pair pair;
      std::signal(SIGPROF, [](int) { std::exit(0); });
      const itimerval soon = {{}, {0, 1000}};
      setitimer(ITIMER_PROF, &soon, nullptr);
      while (ErrorOf(rdma_establish(pair.listener)) == EINVAL) {
      }
      ADD_FAILURE() << "it did not exit";
    });
    ASSERT_EQ(Wait(child), 0);
  }
}

TEST(CmProcess, AThreadThatWaitsForAnEventCanBeCancelled) {
  Side side;
  const auto wait = [](void* channel) -> void* {
    static rdma_cm_event* event = nullptr;
    rdma_get_cm_event(static_cast<rdma_event_channel*>(channel), &event);
    return nullptr;
  };
  pthread_t thread = {};
  ASSERT_EQ(pthread_create(&thread, nullptr, wait, side.channel()), 0);
  pthread_cancel(thread);
  void* result = nullptr;
  pthread_join(thread, &result);
  EXPECT_EQ(result, PTHREAD_CANCELED);
  EXPECT_NE(side.Resolve(1)->verbs, nullptr);
}

TEST(CmSettings, ThePortOffsetMovesTcpAndNotWhatProgramsSee) {
  ExpectWith("METAROCE_CM_PORT_OFFSET", "40000", [] {
    Pair pair;
    EXPECT_TRUE(pair.Carries());
    EXPECT_EQ(rdma_get_dst_port(pair.active), rdma_get_src_port(pair.listener));
    EXPECT_EQ(rdma_get_dst_port(pair.passive), rdma_get_src_port(pair.active));

    const Tcp service = Tcp::Bound();
    service.Listen();
    pair.client.Connect(service.port() - 40000);
    EXPECT_EQ(service.Accept().Read(4), "MRCM");
  });
}

TEST(CmSettings, AMalformedOneFailsTheFirstCallAndIsNamed) {
  ExpectWith("METAROCE_CM_PORT_OFFSET", "65536", [] {
    testing::internal::CaptureStderr();
    EXPECT_EQ(rdma_create_event_channel(), nullptr);
    EXPECT_EQ(errno, EINVAL);
    EXPECT_NE(testing::internal::GetCapturedStderr().find("PORT_OFFSET"), std::string::npos);
  });
}

TEST(CmSettings, TheTimeoutEndsEveryWaitForThePeer) {
  ExpectWith("METAROCE_CM_TIMEOUT_MS", "100", [] {
    Side server;
    Side client;
    client.Connect(PortOf(server.Bind()));
    EXPECT_EQ(client.Await(RDMA_CM_EVENT_UNREACHABLE).status, -ETIMEDOUT);
    EXPECT_EQ(Tcp::To(PortOf(server.Listen())).Read(1), "");
  });
}

TEST(CmSettings, ALookupThatIsNeverAnsweredTimesOut) {
  ExpectWith("METAROCE_CM_TIMEOUT_MS", "100", [] {
    Side side(RDMA_PS_UDP);
    side.Connect(PortOf(side.Bind()));
    EXPECT_EQ(side.Await(RDMA_CM_EVENT_UNREACHABLE).status, -ETIMEDOUT);
  });
}

TEST(CmSettings, ASilentRequesterIsDroppedEarlyOnlyToMakeRoom) {
  // Far longer than the test waits for an event.
  ExpectWith("METAROCE_CM_TIMEOUT_MS", "30000000", [] {
    Side server;
    const uint16_t port = PortOf(server.Listen());
    std::vector<Tcp> crowd;
    crowd.reserve(64);
    for (int i = 0; i < 64; ++i) crowd.push_back(Tcp::To(port));
    Side client;
    client.Connect(port);
    server.Accept();
    client.Await(RDMA_CM_EVENT_ESTABLISHED);
    std::this_thread::sleep_for(std::chrono::milliseconds(600));
    const auto dropped = std::ranges::count_if(crowd, &Tcp::HasInput);
    EXPECT_GE(dropped, 1);
    EXPECT_LE(dropped, 2) << "the client fills the place again for a moment";
  });
}

TEST(CmSettings, AWildcardTakesEveryAddressThatStandsForAPlane) {
  if (!test::CanMakeNetwork()) GTEST_SKIP() << test::kNoNetwork;
  ExpectWith("METAROCE_PLANES", "10.1.0.1,10.2.0.1", [] {
    ASSERT_TRUE(test::EnterNewNetwork() &&
                test::Shell("ip link set lo up; ip address add 10.9.9.9/32 dev lo;"
                            "for i in 1 2 3; do ip link add e$i up type veth peer name p$i;"
                            "  ip link set p$i up; ip address add 10.$i.0.1/24 dev e$i; done;"
                            "ip address add 192.168.5.1/24 dev e2 label e2:a"));
    for (const char* host : {"127.0.1.1", "10.9.9.9"}) EXPECT_TRUE(Pair("0.0.0.0", host).Carries());
    EXPECT_TRUE(Pair("127.0.1.1", "10.2.0.1").Carries());
    Pair labelled("0.0.0.0", "192.168.5.1");
    EXPECT_TRUE(labelled.Carries());
    EXPECT_EQ(Query(labelled.passive->qp).ah_attr.grh.sgid_index, 1);

    testing::internal::CaptureStderr();
    labelled.client.Connect(PortOf(labelled.listener), "10.3.0.1");
    labelled.client.Await(RDMA_CM_EVENT_REJECTED);
    EXPECT_NE(testing::internal::GetCapturedStderr().find("METAROCE_PLANES"), std::string::npos);
  });
}

// What a process logs on a host with 10.1.0.1 and 10.2.0.1, where 10.1.0.9 never answers.
std::string LogOnTwoLinks(const char* planes, const std::function<void()>& body) {
  testing::internal::CaptureStderr();
  ExpectWith("METAROCE_PLANES", planes, [&] {
    ASSERT_TRUE(test::EnterNewNetwork() &&
                test::Shell("ip link set lo up;"
                            "for i in 1 2; do ip link add e$i up type veth peer name p$i;"
                            "  ip link set p$i up; ip address add 10.$i.0.1/24 dev e$i; done;"
                            "ip neighbour add 10.1.0.9 lladdr 02:00:00:00:00:09 dev e1"));
    body();
  });
  return testing::internal::GetCapturedStderr();
}

void FailToBindTwice(Side& side) {
  for (const char* host : {"10.2.0.1", "10.3.0.1"}) {
    EXPECT_EQ(ErrorOf(rdma_bind_addr(side.NewId(), At(host, 0).get())), ENODEV);
  }
}

auto IsOneLine(const std::string& pattern) {
  return testing::AllOf(testing::ContainsRegex(pattern), testing::MatchesRegex("[^\n]*\n"));
}

TEST(CmAdvice, AnAddressOffThePlanesIsNamedOnceUnlessItWasAProbe) {
  if (!test::CanMakeNetwork()) GTEST_SKIP() << test::kNoNetwork;
  const auto mistake = [] {
    Side side;
    FailToBindTwice(side);
  };
  const auto probe = [] {
    Side side;
    FailToBindTwice(side);
    side.Bind("10.1.0.1");
  };
  EXPECT_THAT(LogOnTwoLinks("e1", mistake), IsOneLine("10.2.0.1.*10.1.0.1.*--planes 10.2.0.1"));
  EXPECT_THAT(LogOnTwoLinks("lo", mistake), IsOneLine("10.2.0.1.*loopback alone"));
  EXPECT_EQ(LogOnTwoLinks("e1", probe), "");
}

TEST(CmAdvice, APeerThatNoPlaneReachesIsNamedOnce) {
  if (!test::CanMakeNetwork()) GTEST_SKIP() << test::kNoNetwork;
  const auto resolve = [] {
    Side side;
    for (const char* host : {"fd00::2", "10.3.0.2"}) {
      EXPECT_EQ(rdma_resolve_addr(side.NewId(), nullptr, At(host, 7174).get(), 1000), 0);
      side.Await(RDMA_CM_EVENT_ADDR_ERROR);
    }
  };
  EXPECT_THAT(LogOnTwoLinks("e1", resolve), IsOneLine("10.1.0.1.*fd00::2.*METAROCE_PLANES"));
}

TEST(CmAdvice, ASilentPortIsNamedWhileWaitingAndOnFailure) {
  if (!test::CanMakeNetwork()) GTEST_SKIP() << test::kNoNetwork;
  const auto connect = [] {
    setenv("METAROCE_CM_TIMEOUT_MS", "100", 1);
    Side side;
    side.Connect(7174, "10.1.0.9");
    side.Await(RDMA_CM_EVENT_UNREACHABLE);
  };
  EXPECT_THAT(LogOnTwoLinks("e1", connect),
              testing::ContainsRegex("port 7174 of 10.1.0.9: still trying.*firewall.*"
                                     "port 7174 of 10.1.0.9: gave up.*10.1.0.1.*firewall"));
}

TEST(CmSettings, AnMtuOf8192IsAgreedOn) {
  ExpectWith("METAROCE_MTU", "8192", [] {
    Pair pair;
    EXPECT_EQ(Query(pair.active->qp).path_mtu, IBV_MTU_4096 + 1);
    EXPECT_TRUE(pair.Carries());
  });
}

// UBSan takes a pipe the first time that it checks a dynamic type, and without one reports a fault.
// Call this in the parent, since a connection gives its descriptors back a while after it ends.
void MeetEachType() { const Pair pair; }

TEST(RdmacmDescriptors, EachCallThatFindsNoneNamesTheLimit) {
  MeetEachType();
  ExpectWith("METAROCE_LOG", "error", [] {
    const DescriptorLimit limit(128);
    Side server;
    const uint16_t port = PortOf(server.Listen());
    rdma_cm_id* const unbound = server.NewId();
    rdma_cm_id* const unresolved = server.NewId();
    testing::internal::CaptureStderr();
    {
      const TakenDescriptors all;
      EXPECT_EQ(rdma_create_event_channel(), nullptr);
      EXPECT_EQ(ErrorOf(rdma_bind_addr(unbound, At("127.0.0.1", 0).get())), EMFILE);
      EXPECT_EQ(rdma_resolve_addr(unresolved, nullptr, At("127.0.0.1", port).get(), 1000), 0);
      EXPECT_EQ(server.Await(RDMA_CM_EVENT_ADDR_ERROR).status, -EMFILE);
    }
    const std::string log = testing::internal::GetCapturedStderr();
    for (const std::string what : {"make an event channel", "open a socket", "look up a route"}) {
      EXPECT_NE(log.find(what + ": Too many open files; raise the limit with ulimit -n"),
                std::string::npos)
          << log;
    }
  });
}

TEST(RdmacmDescriptors, AListenerThatFindsNoneSaysSoAndAcceptsLater) {
  MeetEachType();
  ExpectWith("METAROCE_LOG", "error", [] {
    const DescriptorLimit limit(128);
    Side server;
    Side client;
    rdma_cm_id* const id = client.Resolve(PortOf(server.Listen()));
    client.AddQp(id);
    std::array<int, 2> log = {};
    Must(pipe(log.data()) == 0 && dup2(log[1], STDERR_FILENO) >= 0, "redirect the log");
    {
      const TakenDescriptors all;
      Must(rdma_connect(id, nullptr) == 0, "rdma_connect");
      std::array<char, 256> line = {};
      Must(read(log[0], line.data(), line.size() - 1) > 0, "read the log");
      EXPECT_STREQ(line.data(),
                   "metaroce: rdmacm: cannot accept a connection: Too many open files; raise the "
                   "limit with ulimit -n\n");
    }
    server.Accept();
    client.Await(RDMA_CM_EVENT_ESTABLISHED);
  });
}

}  // namespace
}  // namespace metaroce::cm_test
