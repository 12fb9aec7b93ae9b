#ifndef METAROCE_CC_SUPERVISOR_H_
#define METAROCE_CC_SUPERVISOR_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "cc/baseline.h"
#include "cc/windows.h"
#include "metaroce/congestion.h"

namespace metaroce::cc {

// A copy of one of the transport's RTT estimates.
struct Smoothed {
  Duration rtt = Duration::zero();
  Duration deviation = Duration::zero();
};

// Runs a QP's programmable controller (§6.2). It adds up what the acks of one round trip (a
// "round") report, shows that to the controller, and keeps the controller's changes within bounds.
class Supervisor final : private CongestionContext {
 public:
  // What it works on. All of it must outlive the supervisor.
  struct Parts {
    const TransportConfig& config;
    CongestionParameters& parameters;
    Windows& windows;
    Baseline& baseline;
    ControllerCounters& counters;
  };

  Supervisor(std::unique_ptr<CongestionController> controller, const Parts& parts)
      : controller_(std::move(controller)), parts_(parts) {}

  void OnAck(const AckSignal& signal, Duration sample, const Smoothed& flow_rtt);
  void OnLoss(uint32_t flow, bool timeout);

  bool RoundIsOver(Time now, Duration rtt) const { return now - round_began_ >= rtt; }

  // The supervisor adds its own counts to `signals`.
  void Start(const QueuePairSignals& signals);
  void Evaluate(const QueuePairSignals& signals);

 private:
  struct Tally {
    AckTally counts;  // Until Finish(), `mean_rtt` is the sum over the delivered packets.
    AckTally Finish() const;
  };
  struct Flow {
    Tally recent;
    Smoothed smoothed;
  };

  const TransportConfig& config() const override { return parts_.config; }
  const QueuePairSignals& signals() const override { return *signals_; }
  CongestionParameters& parameters() override { return parts_.parameters; }
  uint32_t flow_count() const override { return parts_.windows.flow_count(); }
  FlowSignals flow(uint32_t id) const override;
  Duration smoothed_rtt(uint32_t id) const override { return SmoothedOf(id).rtt; }
  Duration rtt_deviation(uint32_t id) const override { return SmoothedOf(id).deviation; }
  void SetFwnd(uint32_t id, uint32_t packets) override;
  void SetQwnd(uint32_t packets) override;
  void MoveFwnd(uint32_t from, uint32_t to) override;
  void Reroute(uint32_t id) override;
  std::span<uint64_t, kControllerCounters> counters() override { return parts_.counters; }

  Flow& FlowAt(uint32_t id);
  Smoothed SmoothedOf(uint32_t id) const;
  void Call(void (CongestionController::*method)(CongestionContext&), QueuePairSignals signals);

  std::unique_ptr<CongestionController> controller_;
  Parts parts_;
  QueuePairSignals* signals_ = nullptr;  // Not null only during a call of the controller.
  bool may_set_windows_ = false;
  Time round_began_ = {};
  Tally recent_;
  Duration recent_min_rtt_ = Duration::max();
  bool window_limited_ = false;
  std::vector<Flow> flows_;
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_SUPERVISOR_H_
