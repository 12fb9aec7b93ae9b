#include "cc/telemetry.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

namespace metaroce::cc {
namespace {

// The share of the backlog's error that one round corrects. Its effect shows two rounds later.
constexpr double kGain = 0.3;
// With this many calm rounds behind it, growth doubles from round to round.
constexpr uint32_t kSlowStart = 64;
constexpr double kRecovery = 1.0 / 32;
constexpr double kMarkWeight = 2;
constexpr double kLossWeight = 16;
constexpr double kLeastRestraint = 1.0 / 16;
constexpr double kFlowBursts = 2;
constexpr double kShift = 0.3;
constexpr double kMargin = 0.5;
constexpr double kSlowRounds = 3;
constexpr double kTight = 0;
constexpr double kStart = 1;

double Ns(Duration duration) { return static_cast<double>(duration.count()); }

// Splits the loss rate into what the path loses anyway and what comes with a long queue.
class LossSorter {
 public:
  void Update(const AckTally& round, double delay) {
    peak_delay_ = std::max(delay, 0.995 * peak_delay_);
    calm_ = delay <= peak_delay_ / 2;
    all_.Add(round);
    if (calm_) when_calm_.Add(round);
  }

  // The part of the loss rate that is due to congestion.
  double Excess(double max_random_loss) const {
    const double random =
        calm_ ? max_random_loss : std::min(max_random_loss, 1.5 * when_calm_.rate() + 0.002);
    return std::max(0.0, all_.rate() - random);
  }
  double rate() const { return all_.rate(); }

 private:
  // Over about the last kHorizon packets.
  class Rate {
   public:
    void Add(const AckTally& round) {
      const double sent = round.delivered + round.retransmissions;
      const double keep = kHorizon / (kHorizon + sent);
      lost_ = keep * lost_ + round.retransmissions;
      sent_ = keep * sent_ + sent;
    }
    double rate() const { return lost_ / sent_; }

   private:
    static constexpr double kHorizon = 1024;
    double lost_ = 0;
    double sent_ = 64;  // So that the first loss is no catastrophe.
  };

  Rate all_;
  Rate when_calm_;
  double peak_delay_ = 0;
  bool calm_ = true;
};

// The RTT with empty queues. It is the least sample, but paths can also get longer. So when a
// second has passed with no short queue, it asks for ours to be emptied, and starts from what it
// then sees.
class BaseRtt {
 public:
  Duration value() const { return value_; }
  bool probing() const { return probe_rounds_ > 0; }

  void Update(const QueuePairSignals& signals, bool queue_is_short) {
    if (value_ == Duration::max()) value_ = signals.min_rtt;
    value_ = std::min(value_, signals.recent_min_rtt);
    if (probing()) {
      probed_ = std::min(probed_, signals.recent_min_rtt);
      if (--probe_rounds_ == 0) value_ = probed_;
    }
    if (queue_is_short || probing() || confirmed_ == Time()) {
      confirmed_ = signals.now;
    } else if (signals.now - confirmed_ >
               std::max<Duration>(std::chrono::seconds(1), 128 * signals.smoothed_rtt)) {
      probe_rounds_ = 3;
      probed_ = Duration::max();
    }
  }

 private:
  Duration value_ = Duration::max();
  Duration probed_ = Duration::max();
  Time confirmed_ = {};
  uint32_t probe_rounds_ = 0;
};

class Telemetry final : public CongestionController {
 public:
  void Start(CongestionContext& qp) override {
    const QueuePairSignals& signals = qp.signals();
    CongestionParameters& parameters = qp.parameters();
    const TransportConfig& config = qp.config();
    parameters.initial_qwnd_max = std::min<uint32_t>(
        config.initial_qwnd_max,
        kStart * std::max({16U, 2 * signals.burst, signals.planes * signals.burst}));
    parameters.average_window =
        std::min<uint32_t>(config.average_window, std::max(4.0, kFlowBursts * signals.burst));
    parameters.fast_start_burst = std::min(config.fast_start_burst, parameters.average_window);
    parameters.epsilon = UINT16_MAX;
    parameters.lambda = 0;
    parameters.gamma = 2;
    calm_rounds_ = kSlowStart;
  }

  void Evaluate(CongestionContext& qp) override {
    const QueuePairSignals& signals = qp.signals();
    const AckTally& round = signals.recent;
    if (round.delivered == 0) return;
    base_.Update(signals, calm_rounds_ > 0 || !signals.window_limited);
    const double delay = std::max(0.0, Ns(round.mean_rtt - base_.value()));
    const double rate = round.delivered / std::max(1.0, Ns(signals.elapsed));
    const double backlog = rate * delay;

    Restrain(qp, delay);
    const double allowance = restraint_ * FullAllowance(qp, rate);
    if (base_.probing()) {
      ++qp.counters()[kBaseRttProbes];
      qp.parameters().epsilon = 0;
      qp.SetQwnd(std::max<uint32_t>(signals.burst,
                                    std::min<double>(signals.qwnd, rate * Ns(base_.value()) / 2)));
      calm_rounds_ = kSlowStart;
      return;
    }
    Steer(qp, backlog, allowance);
    FollowHint(qp, backlog, allowance);
    Balance(qp, delay, rate);
  }

 private:
  struct Flow {
    float debt = 0;
    uint8_t slow_rounds = 0;
  };

  void Restrain(CongestionContext& qp, double delay) {
    const AckTally& round = qp.signals().recent;
    loss_.Update(round, delay);
    const double excess = loss_.Excess(qp.config().max_random_loss);
    qp.counters()[excess > 0 ? kCongestionLosses : kRandomLosses] += round.retransmissions;
    qp.parameters().lambda = excess > 0 ? qp.config().lambda * excess / loss_.rate() : 0;
    const double pressure = kMarkWeight * round.marked / round.delivered +
                            (round.retransmissions > 0 ? kLossWeight * excess : 0);
    restraint_ =
        std::clamp(restraint_ * (1 - std::min(pressure, 0.5)) + kRecovery, kLeastRestraint, 1.0);
    pressed_ = pressure > 0;
  }

  static double PacketsPerNs(const QueuePairSignals& signals, double gbps) {
    return gbps / (8.0 * signals.mtu);
  }

  static double FullAllowance(const CongestionContext& qp, double rate) {
    const QueuePairSignals& signals = qp.signals();
    double share = 1;
    if (signals.link_gbps > 0) {
      if (signals.target_gbps > 0) share = std::min(1.0, signals.target_gbps / signals.link_gbps);
      rate = PacketsPerNs(signals, signals.link_gbps);
    }
    const double bursts = 4 + 2 * signals.planes;
    return std::max(2.0,
                    share * std::max(rate * Ns(qp.config().target_delay), bursts * signals.burst));
  }

  void Steer(CongestionContext& qp, double backlog, double allowance) {
    const QueuePairSignals& signals = qp.signals();
    if (backlog > allowance / 2 || pressed_) {
      calm_rounds_ = 0;
    } else if (signals.window_limited || calm_rounds_ == 0) {
      calm_rounds_ = std::min(calm_rounds_ + 1, kSlowStart);
    }
    const double step = kGain * (allowance - backlog);
    qp.parameters().epsilon =
        step > 0 ? std::ldexp(step, std::max(0, static_cast<int>(calm_rounds_) - 3)) : 0;
    debt_ = step > 0 ? 0 : debt_ - step;
    if (debt_ < 1) return;
    ++qp.counters()[kDelayCuts];
    const uint32_t cut = std::min<double>(debt_, signals.qwnd / 2);
    debt_ = std::min(debt_ - cut, 1.0);
    qp.SetQwnd(signals.qwnd - cut);
  }

  void FollowHint(CongestionContext& qp, double backlog, double allowance) {
    const QueuePairSignals& signals = qp.signals();
    CongestionParameters& parameters = qp.parameters();
    const bool shared = signals.target_gbps < 0.75 * signals.link_gbps;
    if (shared && (pressed_ || backlog > allowance / 2)) {
      parameters.gamma = qp.config().gamma;
      parameters.omega = Duration(static_cast<int64_t>(kTight));
    } else {
      parameters.gamma = 2;
      const double rate = PacketsPerNs(signals, std::max(signals.target_gbps, 1U));
      parameters.omega =
          std::max(qp.config().omega, Duration(static_cast<int64_t>(allowance / rate / 2)));
    }
  }

  void Balance(CongestionContext& qp, double delay, double rate) {
    const double margin = std::max(
        {kMargin * Ns(qp.config().target_delay), delay / 2, 2 * qp.signals().burst / rate});
    flows_.resize(qp.flow_count());
    uint32_t taken = 0;
    for (uint32_t id = 0; id < flows_.size(); ++id) {
      const FlowSignals signals = qp.flow(id);
      Flow& flow = flows_[id];
      if (signals.fwnd == 0) flow = {};
      if (signals.fwnd == 0 || signals.recent.delivered == 0) continue;
      const double excess = Ns(signals.recent.mean_rtt - base_.value()) - delay - margin;
      if (excess <= 0) {
        flow = {};
        continue;
      }
      if (++flow.slow_rounds >= kSlowRounds) {
        ++qp.counters()[kReroutes];
        qp.Reroute(id);
        flow.slow_rounds = 0;
      }
      flow.debt += static_cast<float>(kShift * signals.fwnd * excess / Ns(signals.recent.mean_rtt));
      const uint32_t paid = std::min(static_cast<uint32_t>(flow.debt), signals.fwnd - 1);
      flow.debt -= std::floor(flow.debt);
      qp.SetFwnd(id, signals.fwnd - paid);
      taken += paid;
    }
    if (qp.parameters().epsilon > 0) qp.parameters().epsilon += taken;
  }

  BaseRtt base_;
  LossSorter loss_;
  double restraint_ = 1;
  bool pressed_ = false;
  uint32_t calm_rounds_ = 0;
  double debt_ = 0;
  std::vector<Flow> flows_;
};

}  // namespace

std::unique_ptr<CongestionController> MakeTelemetry() { return std::make_unique<Telemetry>(); }

}  // namespace metaroce::cc
