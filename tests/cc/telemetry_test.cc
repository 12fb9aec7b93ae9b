// The queue that `telemetry` keeps when the ends work in large bursts, as on `udp`.

#include <algorithm>
#include <chrono>
#include <vector>

#include "cc/send_rate.h"
#include "tests/support/writes.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;

PairOptions SlowPlanes(double loss) {
  return {.network =
              {.planes = 4, .link_gbps = 0.5, .ecn = false, .hide_link_rates = true, .burst = 15},
          .config = {.faults = {.loss = loss}}};
}

TEST(Telemetry, FillsSlowPlanesWithAShortQueueThoughItsBurstsAreLarge) {
  SimPair pair(SlowPlanes(/*loss=*/0));
  Stream stream(pair.a, pair.b);
  stream.Run(pair.network, 100ms);
  EXPECT_GT(stream.RunForGbps(pair.network, 400ms), 1.9);
  // One burst takes a millisecond on such a link.
  EXPECT_LT(stream.sender.send_state().smoothed_rtt, 2ms);
}

TEST(Telemetry, KeepsThreeQuartersOfASlowPathThatLosesOnePacketInTwenty) {
  SimPair pair(SlowPlanes(/*loss=*/0.05));
  Stream stream(pair.a, pair.b);
  stream.Run(pair.network, 100ms);
  EXPECT_GT(stream.RunForGbps(pair.network, 200ms), 1.5);
}

TEST(Telemetry, ADrainOfAShortLossyPathDoesNotWaitForTimers) {
  SimPair pair(SlowPlanes(/*loss=*/0.05));
  Stream stream(pair.a, pair.b);
  stream.Run(pair.network, 20ms);
  double slowest = 2;
  for (int i = 0; i < 50; ++i) slowest = std::min(slowest, stream.RunForGbps(pair.network, 20ms));
  EXPECT_GT(slowest, 1.6);
}

TEST(Telemetry, SendsWholeBurstsOnAFastPathThoughPacketsAreLost) {
  SimPair pair({.network = {.link_gbps = 40, .hide_link_rates = true, .burst = 15},
                .config = {.faults = {.loss = 0.01}}});
  Stream stream(pair.a, pair.b);
  stream.Run(pair.network, 10ms);
  const Counters before = pair.a.device.counters();
  EXPECT_GT(stream.RunForGbps(pair.network, 10ms), 37);
  pair.Watch();
  stream.Run(pair.network, 5ms);
  const std::vector<Seen> data = pair.SeenData();
  // Of new packets, just the last of a burst asks for an ack.
  const auto bursts = std::ranges::count_if(data, [](const Seen& seen) {
    return seen.data.meth.ack_request && !seen.data.meth.retransmission;
  });
  EXPECT_GT(std::ssize(data), 13 * bursts);
  EXPECT_GT(pair.a.device.counters().retransmissions, before.retransmissions);
}

TEST(Telemetry, KnowsABusyDeviceWithinItsFirstMillisecond) {
  cc::SendRate rate;
  const Time start = Time() + 1s;
  for (int us = 0; us < 1000; ++us) rate.OnSent(start + us * 1us, 4000);  // 32 Gbit/s.
  EXPECT_GT(rate.gbps(), 7);
  EXPECT_LE(rate.gbps(), 32);
}

}  // namespace
}  // namespace metaroce::test
