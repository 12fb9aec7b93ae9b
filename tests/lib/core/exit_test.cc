// exit() from wherever a program may call it, while static objects hold devices.

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

#include "tests/support/host.h"
#include "tests/support/process.h"

namespace metaroce::test {
namespace {

// Two hosts, one of which keeps writing to the other.
struct Traffic {
  explicit Traffic(const std::function<void()>& on_notification = {})
      : cq(a.device.CreateCompletionQueue({.on_notification = on_notification}).value()) {
    Connect(qp, b.qp);
  }

  void Write() { EXPECT_OK(qp.Write(source.region, target.region.remote())); }

  Host a{Device::Open().value()};
  Host b{Device::Open().value()};
  CompletionQueue cq;
  QueuePair qp = a.domain.CreateQueuePair(cq).value();
  Memory source{a.domain, 1 << 16};
  Memory target{b.domain, 1 << 16};
};

TEST(Exit, FromACallbackOnTheDevicesOwnThread) {
  EXPECT_TRUE(InChild([] {
    static Traffic traffic([] { std::exit(0); });
    traffic.cq.RequestNotification();
    traffic.Write();
    pause();
    ADD_FAILURE() << "it did not exit";
  }));
}

// A peer keeps writing to a region on one shard, while a callback of another calls exit().
struct WrittenOnAnotherShard {
  WrittenOnAnotherShard() { Connect(peer.qp, qp); }

  // Whether a byte changes once the region has been destroyed.
  bool IsWrittenAfterRemoval() {
    target.reset();
    std::ranges::fill(bytes, std::byte{0});
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    return bytes != std::vector<std::byte>(bytes.size());
  }

  Host peer{Device::Open().value()};
  Device device = Device::Open({.threads = 2}).value();
  ProtectionDomain domain = device.CreateProtectionDomain();
  CompletionQueue exits =
      device.CreateCompletionQueue({.on_notification = [] { std::exit(0); }, .shard = 0}).value();
  CompletionQueue cq = device.CreateCompletionQueue({.shard = 1}).value();
  QueuePair qp = domain.CreateQueuePair(cq).value();
  Memory source{peer.domain, Pattern(4096, 1)};
  std::vector<std::byte> bytes = std::vector<std::byte>(4096);
  std::optional<MemoryRegion> target = domain.Register(bytes, kAnyAccess).value();
};

TEST(Exit, FromACallbackLetsNoOtherShardWriteToADestroyedRegion) {
  EXPECT_TRUE(InChild([] {
    static auto& test = *new WrittenOnAnotherShard;
    std::atexit([] { _exit(test.IsWrittenAfterRemoval() ? 1 : 0); });
    std::thread([remote = test.target->remote()] {
      while (test.peer.qp.Write(test.source.region, remote).ok() && test.peer.cq.Wait().ok()) {
      }
    }).detach();
    while (test.qp.counters().data_packets_received == 0) std::this_thread::yield();
    QueuePair qp = test.domain.CreateQueuePair(test.exits).value();
    EXPECT_OK(qp.Receive({}));
    test.exits.RequestNotification();
    qp.Abort();
    ADD_FAILURE() << "it did not exit";
  }));
}

TEST(Exit, FromASignalHandlerThatInterruptsACall) {
  EXPECT_TRUE(InChild([] {
    std::signal(SIGUSR1, [](int) { std::exit(0); });
    static Traffic traffic([] { raise(SIGUSR1); });
    EXPECT_OK(traffic.qp.Receive({}));
    traffic.cq.RequestNotification();
    traffic.qp.Abort();
    ADD_FAILURE() << "it did not exit";
  }));
}

TEST(Exit, WhileAnotherThreadSleepsInWait) {
  EXPECT_TRUE(InChild([] {
    static Traffic traffic;
    std::thread([] { traffic.b.cq.Wait().IgnoreError(); }).detach();
    EXPECT_TRUE(Eventually(OtherThreadsSleep));
    for (int i = 0; i < 64; ++i) traffic.Write();
    std::exit(0);
  }));
}

TEST(Exit, InAChildLeavesItsParentsStaticDevicesAlone) {
  EXPECT_TRUE(InChild([] {
    static Traffic traffic;
    traffic.Write();
    EXPECT_TRUE(InChild([] { std::exit(0); }));
    traffic.Write();
    for (int i = 0; i < 2; ++i) EXPECT_THAT(traffic.cq.Wait(kForever).value(), Succeeded(0));
  }));
}

TEST(Callback, ThatCallsItsDeviceGetsAnError) {
  absl::Status status;
  Traffic traffic([&] { status = traffic.qp.Receive({}); });
  ASSERT_OK(traffic.qp.Receive({}));
  traffic.cq.RequestNotification();
  traffic.qp.Abort();
  EXPECT_THAT(status, IsError(absl::StatusCode::kFailedPrecondition, "callback"));
}

}  // namespace
}  // namespace metaroce::test
