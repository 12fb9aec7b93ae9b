// The queue that `telemetry` keeps when the ends work in large bursts, as on `udp`.

#include <chrono>

#include "tests/support/writes.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;

TEST(Telemetry, FillsSlowPlanesWithAShortQueueThoughItsBurstsAreLarge) {
  SimPair pair(
      {.network = {
           .planes = 4, .link_gbps = 0.5, .ecn = false, .hide_link_rates = true, .burst = 15}});
  Stream stream(pair.a, pair.b);
  stream.Run(pair.network, 100ms);
  EXPECT_GT(stream.RunForGbps(pair.network, 200ms), 1.9);
  // One burst takes a millisecond on such a link.
  EXPECT_LT(stream.sender.send_state().smoothed_rtt, 2ms);
}

}  // namespace
}  // namespace metaroce::test
