// Devices without planes, on what stands for two hosts.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <string>

#include "base/net/loopback.h"
#include "metaroce/metaroce.h"
#include "tests/support/network_namespace.h"
#include "tests/support/process.h"

namespace metaroce {
namespace {

struct LoopbackEnd {
  Device device = Device::Open({.progress = Progress::kManual,
                                .stat = false,
                                .transport = {.hrnr_timeout = std::chrono::milliseconds(10)}})
                      .value();
  CompletionQueue cq = device.CreateCompletionQueue().value();
  QueuePair qp = device.CreateProtectionDomain().CreateQueuePair(cq).value();
};

TEST(Loopback, ConnectRefusesThatOfAnotherNamespace) {
  if (!test::CanMakeNetwork()) GTEST_SKIP() << test::kNoNetwork;
  const std::string address = LoopbackEnd().qp.address().Serialize();
  EXPECT_TRUE(test::InChild([&] {
    ASSERT_TRUE(test::EnterNewNetwork() && test::Shell("ip link set lo up"));
    EXPECT_THAT(LoopbackEnd().qp.Connect(Address::Parse(address).value()).ToString(),
                testing::ContainsRegex("INVALID_ARGUMENT.*loopback alone.*METAROCE_PLANES"));
  }));
}

TEST(Loopback, OnlyWhatIsKnownAtBothEndsTellsTwoApart) {
  EXPECT_TRUE(AreDifferentLoopbacks(0x0001'0007, 0x0002'0007));
  EXPECT_TRUE(AreDifferentLoopbacks(0x0000'0007, 0x0002'0008));
  EXPECT_FALSE(AreDifferentLoopbacks(0x0000'0007, 0x0002'0007));
  EXPECT_FALSE(AreDifferentLoopbacks(0, 0x0002'0007));
}

TEST(Loopback, APeerThatIsNeverDiscoveredMayBeOnAnotherHost) {
  LoopbackEnd end;
  ASSERT_TRUE(end.qp
                  .Discover({.paths = {{0, end.device.endpoints()[0].host}},
                             .qp_number = end.qp.number() ^ 0x100})
                  .ok());
  ASSERT_TRUE(end.qp.Send({}).ok());
  EXPECT_THAT(end.cq.Wait().value().cause.ToString(),
              testing::ContainsRegex("was not ready.*loopback alone.*METAROCE_PLANES"));
}

}  // namespace
}  // namespace metaroce
