#include "cc/congestion_control.h"

#include <algorithm>
#include <utility>

namespace metaroce::cc {
namespace {

// Under a rate limit, small packets fill a burst only as far as the limit allows in this time.
constexpr double kLongestBurstNs = 1e6;

}  // namespace

CongestionControl::CongestionControl(const TransportConfig& config, Setup setup, Counters& counters)
    : config_(config),
      parameters_(ParametersOf(config)),
      planes_(setup.planes),
      windows_(setup.burst),
      baseline_(config, parameters_, planes_, counters),
      limiter_(setup.transmit_ahead),
      device_rate_(setup.device_rate),
      link_gbps_(setup.link_gbps),
      rtt_{config.initial_rtt, config.initial_rtt / 2} {
  if (setup.controller != nullptr) {
    supervisor_.emplace(
        std::move(setup.controller),
        Supervisor::Parts{config, parameters_, windows_, baseline_, *setup.controller_counters});
  }
  EnterFastStart(setup.now);
}

// §6.3.2. Gigabits a second times nanoseconds are bits.
uint32_t CongestionControl::qwnd_max() const {
  const uint32_t most = config_.flows * config_.fwnd_max;
  if (target_gbps_ == 0) return most;
  const double gbps = link_gbps_ > 0 ? std::min<double>(target_gbps_, link_gbps_) : target_gbps_;
  const auto nanoseconds = static_cast<double>((rtt_.rtt + parameters_.omega).count());
  const double packets = parameters_.gamma * gbps * nanoseconds / (8.0 * config_.mtu);
  return std::max(config_.qwnd_min, static_cast<uint32_t>(std::min<double>(packets, most)));
}

uint32_t CongestionControl::DesiredGbps(uint64_t unsent) const {
  if (unsent <= std::max(windows_.qwnd(), 1U)) return 0;
  const auto nanoseconds = static_cast<double>(rtt_.rtt.count() + 1);
  const double gbps = 8.0 * config_.mtu * windows_.qwnd() / nanoseconds;
  const double most = link_gbps_ > 0 ? link_gbps_ : UINT16_MAX;
  return std::max(1U, static_cast<uint32_t>(fast_start_ ? link_gbps_ : std::min(gbps, most)));
}

void CongestionControl::WaivePacing(uint64_t unsent) {
  limiter_.Waive(8.0 * config_.mtu *
                 std::min<double>(static_cast<double>(unsent), windows_.qwnd()));
}

std::optional<Turn> CongestionControl::NextTurn(Time now, bool idle, const Bitset256& eligible) {
  const Duration rested = now - std::exchange(last_turn_, now);
  if (idle && config_.fast_start_idle > Duration::zero() && rested >= config_.fast_start_idle) {
    EnterFastStart(now);
  }
  if (fast_start_) {
    // Fast start may send for one RTT without feedback. Small exchanges each get their ack, so that
    // time starts again whenever nothing is in flight.
    if (idle) fast_start_began_ = now;
    if (now - fast_start_began_ <= rtt_.rtt && windows_.qwnd() < qwnd_max()) {
      std::optional<Turn> turn = fast_start_->NextTurn(windows_, eligible);
      if (turn) turn->packets = std::min(turn->packets, qwnd_max() - windows_.qwnd());
      return turn;
    }
    LeaveFastStart();
  }
  std::optional<Turn> turn = windows_.NextTurn(eligible);
  if (!turn) return turn;
  const uint32_t most = parameters_.max_in_flight;
  turn->packets = std::min(turn->packets, most - std::min(most - 1, windows_.total_in_flight()));
  if (turn->packets > turn->full_packets && parameters_.rate_limit_gbps > 0) {
    // A burst holds many more small packets than full ones, but a policer may count packets.
    const double allowed = parameters_.rate_limit_gbps * kLongestBurstNs / (8.0 * config_.mtu);
    if (allowed < turn->packets)
      turn->packets = std::max(turn->full_packets, static_cast<uint32_t>(allowed));
  }
  return turn;
}

void CongestionControl::OnSent(uint32_t flow, uint32_t packets) {
  if (device_rate_ != nullptr) device_rate_->OnSent(last_turn_, uint64_t{packets} * config_.mtu);
  Pace(last_turn_, packets);
  if (!fast_start_) return windows_.OnSent(packets);
  if (windows_.fwnd(flow) == 0) baseline_.SetUnproven(flow, packets > 0);
  fast_start_->OnSent(flow, packets, windows_);
  if (fast_start_->Full(windows_)) LeaveFastStart();
}

void CongestionControl::OnAck(Time now, const AckSignal& signal, const RttSample& rtt,
                              bool data_pending, uint64_t unsent) {
  OnRateHint(signal.target_gbps);
  baseline_.SetUnproven(signal.flow, false);
  if (data_pending || signal.marked > 0) LeaveFastStart();
  if (!fast_start_) {
    AckSignal for_baseline = signal;
    for_baseline.window_limited = signal.window_limited && rtt.sample <= parameters_.max_growth_rtt;
    baseline_.OnAck(for_baseline, qwnd_max(), windows_);
  }

  if (parameters_.fast_flows_first) windows_.SetSlow(signal.flow, rtt.sample > rtt_.rtt * 6 / 5);

  // The RTT is updated last. Otherwise a fast flow's own sample would lower QWND_max, and that same
  // flow would take the reduction (§6.3.3).
  rtt_ = rtt.qp;
  if (min_rtt_ == Duration::zero() || rtt.sample < min_rtt_) min_rtt_ = rtt.sample;

  if (!supervisor_) return;
  supervisor_->OnAck(signal, rtt.sample, rtt.flow);
  if (!fast_start_ && supervisor_->RoundIsOver(now, rtt_.rtt)) {
    const double gbps_before = parameters_.rate_limit_gbps;
    supervisor_->Evaluate(Signals(now, unsent));
    // A wait that was reckoned at a far lower rate would now be far too long.
    const double gbps = parameters_.rate_limit_gbps;
    if (gbps == 0 || gbps > 4 * gbps_before) limiter_.Waive(0);
  }
}

void CongestionControl::OnLoss(uint32_t flow, bool timeout, Time sent) {
  LeaveFastStart();
  if (sent < parameters_.ignore_losses_before) return;
  baseline_.OnLoss(flow, 1, windows_);
  if (supervisor_) supervisor_->OnLoss(flow, timeout);
}

void CongestionControl::CloseFlowsFrom(uint32_t flow) {
  windows_.active().ForEach([&](size_t other) {
    if (other >= flow) windows_.SetFwnd(other, 0);
  });
  fast_start_.reset();
  baseline_.RaiseToMinimum(windows_);
}

void CongestionControl::EnterFastStart(Time now) {
  windows_.active().ForEach([&](size_t flow) { windows_.SetFwnd(flow, 0); });
  if (supervisor_) supervisor_->Start(Signals(now, 0));
  fast_start_.emplace(config_, parameters_, planes_);
}

void CongestionControl::LeaveFastStart() {
  if (!fast_start_) return;
  fast_start_.reset();
  baseline_.RaiseToMinimum(windows_);
}

QueuePairSignals CongestionControl::Signals(Time now, uint64_t unsent) const {
  return {.now = now,
          .qwnd = windows_.qwnd(),
          .qwnd_fraction = baseline_.fraction(),
          .qwnd_max = qwnd_max(),
          .in_flight = windows_.total_in_flight(),
          .packets_to_send = unsent,
          .min_rtt = min_rtt_,
          .smoothed_rtt = rtt_.rtt,
          .rtt_deviation = rtt_.deviation,
          .target_gbps = target_gbps_,
          .link_gbps = link_gbps_,
          .device_gbps = device_rate_ != nullptr ? device_rate_->gbps() : 0,
          .planes = planes_,
          .mtu = config_.mtu,
          .burst = windows_.largest_burst(),
          .small_burst = small_burst_};
}

}  // namespace metaroce::cc
