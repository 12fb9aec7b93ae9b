// Failures that leave only port pairs which a QP would not normally use (§7.5.1).

#include <chrono>
#include <vector>

#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;

void ExpectAWriteWithin(SimPair& pair, Duration limit) {
  Memory source(pair.a.domain, Pattern(4 << 20, 1));
  Memory target(pair.b.domain, 4 << 20);
  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote()));
  ASSERT_TRUE(pair.Finish(pair.a.done.size() + 1, 0, limit));
  EXPECT_THAT(pair.a.done, testing::Each(Succeeded(0)));
  EXPECT_TRUE(target.bytes == source.bytes);
}

TEST(LastResort, TheOneWiredPairThatWorksIsFoundThoughNoFlowStartsOnIt) {
  for (const SimLinkChange& peers :
       {SimLinkChange{.silent = true}, SimLinkChange{.carrier = false}}) {
    SimPair pair({.network = {.planes = 2, .joined_planes = true},
                  .config = {.transport = {.wiring = {0x3, 0x3}}}});
    ExpectAWriteWithin(pair, 1ms);
    ASSERT_OK(pair.network.ChangeLinks({.plane = 0, .host = 0}, {.silent = true}));
    ASSERT_OK(pair.network.ChangeLinks({.plane = 1, .host = 1}, peers));
    ExpectAWriteWithin(pair, 100ms);
    ExpectAWriteWithin(pair, 10ms);
  }
}

TEST(LastResort, APlaneDrainedAtEitherEndServesWhenTheOtherGoesSilent) {
  for (const bool at_sender : {true, false}) {
    SimPair pair({.network = {.planes = 2}});
    ASSERT_OK((at_sender ? pair.a : pair.b).device.Drain(1));
    ExpectAWriteWithin(pair, 1ms);
    ASSERT_OK(pair.network.ChangeLinks({.plane = 0}, {.silent = true}));
    ExpectAWriteWithin(pair, 100ms);
    ExpectAWriteWithin(pair, 1ms);
    EXPECT_EQ(pair.a.qp.send_state().planes, 0b10);

    ASSERT_OK(pair.network.ChangeLinks({.plane = 0}, {.silent = false}));
    pair.network.RunFor(10ms);
    ExpectAWriteWithin(pair, 1ms);
    EXPECT_EQ(pair.a.qp.send_state().planes, 0b01);
  }
}

TEST(Ports, QpsThatOnlyReceiveDoNotBunchTheSendersOnHalfThePlanes) {
  SimPair pair({.network = {.planes = 4}, .config = {.transport = {.flows = 1}}, .connect = false});
  Memory source(pair.a.domain, 8);
  Memory target(pair.b.domain, 8);
  std::vector<QueuePair> qps;
  qps.reserve(16);
  for (int i = 0; i < 8; ++i) {
    QueuePair& ours = qps.emplace_back(pair.a.domain.CreateQueuePair(pair.a.cq).value());
    Connect(ours, qps.emplace_back(pair.b.domain.CreateQueuePair(pair.b.cq).value()));
    if (i % 2 == 0) {
      ASSERT_OK(ours.Write(source.region, target.region.remote()));
    }
  }
  ASSERT_TRUE(pair.Finish(4));
  for (size_t plane = 0; plane < 4; ++plane) {
    EXPECT_EQ(pair.a.device.counters().planes[plane].packets_sent, 1U) << plane;
  }
}

}  // namespace
}  // namespace metaroce::test
