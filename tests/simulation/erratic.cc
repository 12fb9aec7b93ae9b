#include "tests/simulation/erratic.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <memory>

#include "absl/strings/str_format.h"
#include "tests/simulation/dice.h"

namespace metaroce::simulation {
namespace {

class Erratic final : public CongestionController {
 public:
  Erratic(Journal& journal, uint64_t seed)
      : journal_(journal), dice_(seed), rate_(dice_.OneOf({0.03, 0.3, 0.8})) {}

  void Start(CongestionContext& qp) override { Meddle(qp); }
  void Evaluate(CongestionContext& qp) override {
    Check(qp);
    Meddle(qp);
    Check(qp);
  }

 private:
  double AnyReal() {
    using Limits = std::numeric_limits<double>;
    return dice_.OneOf(
        {0.0, 0.01, 0.5, 1.0, 2.0, 100.0, -1.0, Limits::infinity(), Limits::quiet_NaN()});
  }
  uint32_t AnyCount() { return dice_.Chance(0.03) ? UINT32_MAX : dice_.Spread(0, 300); }

  void Meddle(CongestionContext& qp) {
    if (dice_.Chance(rate_)) {
      const Duration omega = dice_.OneOf<Duration>(
          {{}, std::chrono::microseconds(20), Duration::min(), Duration::max()});
      qp.parameters() = {AnyReal(), AnyReal(),  AnyReal(),  AnyReal(),
                         omega,     AnyCount(), AnyCount(), AnyCount()};
    }
    if (dice_.Chance(rate_)) qp.SetQwnd(AnyCount());
    while (dice_.Chance(rate_)) {
      const uint32_t flow = AnyCount();
      qp.SetFwnd(flow, AnyCount());
    }
    while (dice_.Chance(rate_)) qp.Reroute(AnyCount());
    if (dice_.Chance(rate_ / 8)) {
      for (uint32_t flow = 0; flow < qp.flow_count(); ++flow) qp.Reroute(flow);
    }
  }

  void Check(const CongestionContext& qp) {
    const TransportConfig& config = qp.config();
    const QueuePairSignals& signals = qp.signals();
    const auto require = [&](bool holds, const char* rule) {
      if (!holds) journal_.Fail(absl::StrFormat("a controller saw that not %s", rule));
    };
    FlowSignals sum;
    for (uint32_t id = 0; id < qp.flow_count(); ++id) {
      const FlowSignals flow = qp.flow(id);
      require(flow.fwnd <= (id < config.flows ? config.fwnd_max : 0), "each FWND is in bounds");
      sum.fwnd += flow.fwnd;
      sum.in_flight += flow.in_flight;
      sum.recent.delivered += flow.recent.delivered;
    }
    require(sum.fwnd == signals.qwnd, "all of QWND is with the flows");
    require(sum.in_flight == signals.in_flight, "all in flight is on the flows");
    require(sum.recent.delivered == signals.recent.delivered, "all deliveries are the flows'");
    // The peer may have fewer flows than QWND_min needs.
    require(signals.qwnd >= std::min(config.qwnd_min, config.flows * config.fwnd_max),
            "all of QWND_min is kept");
    require(signals.packets_to_send < UINT32_MAX, "every packet to send was posted");
  }

  Journal& journal_;
  Dice dice_;
  double rate_;
};

}  // namespace

ControllerFactory ErraticControllers(Journal& journal, uint64_t seed) {
  return [&journal, seed]() mutable { return std::make_unique<Erratic>(journal, seed++); };
}

}  // namespace metaroce::simulation
