#include "cc/telemetry/flow_balancer.h"

#include <algorithm>

#include "cc/telemetry/telemetry.h"

namespace metaroce::cc {
namespace {

// The fraction of a flow's window that moves in one round, times its lag over its RTT.
constexpr double kShrinkGain = 0.4;
constexpr double kGrowGain = 0.5;
// A flow may lag the mean RTT by this fraction of the queueing delay (or of `target_delay`, if
// more) without losing window. Otherwise a slow plane beside idle ones would run out of packets.
constexpr double kTolerance = 0.25;
constexpr uint8_t kSlowRoundsToReroute = 3;

// The smallest useful flow window. Selective acks need a few packets, and large bursts need a
// second burst to follow the first. With `whole_bursts`, a window must still fit one after a cut.
uint32_t LeastFlowWindow(CongestionContext& qp) {
  if (qp.parameters().whole_bursts) {
    // A burst is of one flow, and holds many more small packets. Flows need room to grow, too.
    const uint32_t for_small = std::min(qp.signals().small_burst, qp.config().fwnd_max * 3 / 4);
    return std::max(for_small, std::min(2 * qp.config().average_window, 4 * qp.signals().burst));
  }
  return std::min(qp.config().average_window, std::max(2 * qp.signals().burst, 8U) - 4);
}

uint32_t WantedFlows(CongestionContext& qp, uint32_t qwnd) {
  const uint32_t planes = qp.signals().planes;
  return planes * std::max(1U, qwnd / (planes * LeastFlowWindow(qp)));
}

}  // namespace

void FlowBalancer::PlanFlows(CongestionContext& qp, uint32_t qwnd) {
  CongestionParameters& parameters = qp.parameters();
  parameters.average_window = std::max(1U, (qwnd - 1) / WantedFlows(qp, qwnd));
  parameters.fast_start_burst = parameters.average_window;
}

void FlowBalancer::CloseSpareFlows(CongestionContext& qp) {
  const uint32_t qwnd = qp.signals().qwnd;
  // Keep as many as 1.5 times the window would use, so that flows do not open and close repeatedly.
  uint32_t allowed = WantedFlows(qp, qwnd + qwnd / 2);
  for (uint32_t id = 0; id < qp.flow_count(); ++id) {
    if (qp.flow(id).fwnd == 0) continue;
    if (allowed == 0) {
      qp.SetFwnd(id, 0);
    } else {
      --allowed;
    }
  }
  qp.SetQwnd(qwnd);
}

void FlowBalancer::TakePlanesInTurn(CongestionContext& qp) {
  const QueuePairSignals& signals = qp.signals();
  const uint32_t planes = std::min(signals.planes, qp.config().flows);
  if (signals.qwnd >= planes || signals.elapsed < 2 * signals.smoothed_rtt) return;
  for (uint32_t id = 0; id < qp.flow_count(); ++id) {
    const FlowSignals flow = qp.flow(id);
    if (flow.fwnd == 0 || flow.in_flight > 0 || flow.recent.delivered == 0) continue;
    uint32_t next = (id + 1) % planes;
    while (qp.flow(next).fwnd > 0) next = (next + 1) % planes;
    return qp.MoveFwnd(id, next);
  }
}

int FlowBalancer::Shift(CongestionContext& qp, double delay_ns, double rate) {
  const QueuePairSignals& signals = qp.signals();
  const int qwnd = static_cast<int>(signals.qwnd);
  // The RTTs of flows differ by this much merely from their order within a batch.
  const double noise = 2 * signals.burst / rate;
  const double usual = std::max(delay_ns, static_cast<double>(qp.config().target_delay.count()));
  const double tolerance = std::max(noise, kTolerance * usual);

  flows_.resize(qp.flow_count());
  for (uint32_t id = 0; id < flows_.size(); ++id) {
    const FlowSignals flow = qp.flow(id);
    Flow& state = flows_[id];
    if (flow.fwnd == 0) state = {};
    if (flow.fwnd == 0 || flow.recent.mean_rtt == Duration::zero()) continue;
    const auto rtt = static_cast<double>(flow.recent.mean_rtt.count());
    const double lag = rtt - static_cast<double>(signals.recent.mean_rtt.count());

    state.slow_rounds = lag > noise + usual ? state.slow_rounds + 1 : 0;
    if (state.slow_rounds == kSlowRoundsToReroute) {
      state.slow_rounds = 0;
      ++qp.counters()[kReroutes];
      qp.Reroute(id);
    }

    double change = 0;
    if (lag > tolerance) change = -kShrinkGain * (lag - tolerance) / rtt;
    if (lag < -noise && signals.window_limited) {
      change = kGrowGain * std::min(1.0, (-lag - noise) / rtt);
    }
    state.owed += static_cast<float>(change * flow.fwnd);
    const auto whole = static_cast<int>(state.owed);
    state.owed -= static_cast<float>(whole);
    if (whole != 0) qp.SetFwnd(id, std::max(1, static_cast<int>(flow.fwnd) + whole));
  }
  return qwnd - static_cast<int>(signals.qwnd);
}

}  // namespace metaroce::cc
