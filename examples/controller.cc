// A congestion controller in the manner of TCP Hybla (§6.2), compared with the built-in ones in the
// simulator. The program takes the flags of `metaroce sim`:
//
//   controller                                         the scenario below
//   controller FILE.toml --seeds 5 --plot plots        any other, as in share/metaroce/scenarios
//
// On a real network, put the same factory in Environment::controllers, and set congestion_control.
#include <algorithm>
#include <chrono>
#include <memory>

#include "metaroce/congestion.h"
#include "metaroce/scenario.h"

// The baseline gains ε packets each round trip, so a long path grows slowly. This scales ε with the
// RTT, which gives every path the same gain each second.
class Hybla final : public metaroce::CongestionController {
 public:
  void Evaluate(metaroce::CongestionContext& qp) override {
    constexpr std::chrono::duration<double, std::micro> kShortPath(5);
    qp.parameters().epsilon = std::clamp(qp.signals().min_rtt / kShortPath, 1.0, 100.0);
  }
};

// One queue pair over 10 km of fibre that loses 1% of its packets.
constexpr const char* kScenario = R"(
version = 1
fabric = {planes = 2, link_gbps = 25}
distance = [{hosts = 1, km = 10}]
traffic = [{from = 0, to = 1, duration = "20ms"}]
fault = [{kind = "loss", loss = "1%"}]
)";

int main(int argc, char** argv) {
  const auto hybla = [] { return std::make_unique<Hybla>(); };
  return metaroce::scenario::Main(argc, argv, {{"hybla", hybla}}, kScenario);
}
