// exit() from wherever a program may call it, while static objects hold devices.

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <functional>
#include <thread>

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
