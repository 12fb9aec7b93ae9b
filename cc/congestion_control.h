#ifndef METAROCE_CC_CONGESTION_CONTROL_H_
#define METAROCE_CC_CONGESTION_CONTROL_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "cc/baseline.h"
#include "cc/fast_start.h"
#include "cc/rate_limiter.h"
#include "cc/send_rate.h"
#include "cc/supervisor.h"
#include "cc/windows.h"
#include "metaroce/config.h"
#include "metaroce/congestion.h"
#include "metaroce/counters.h"
#include "metaroce/time.h"

namespace metaroce::cc {

// What congestion control needs to know of a QP as it connects.
struct Setup {
  uint32_t planes = 1;
  uint32_t burst = 1;  // How many packets of a whole MTU the provider sends in one call.
  Duration transmit_ahead = Duration::zero();  // As in ProviderInfo.
  double link_gbps = 0;
  Time now = {};
  // Without one the baseline runs alone, and needs no counters.
  std::unique_ptr<CongestionController> controller = {};
  ControllerCounters* controller_counters = nullptr;
  SendRate* device_rate = nullptr;  // Shared by all the QPs of the device.
};

// The round trip that an ack measured, and the estimates that include it.
struct RttSample {
  Duration sample = Duration::zero();
  Smoothed flow = {};
  Smoothed qp = {};
};

// Decides what one QP may send: by fast start at first, and then by the windows that the baseline
// keeps, limited by the peer's rate hint and tuned by a programmable controller.
class CongestionControl {
 public:
  CongestionControl(const TransportConfig& config, Setup setup, Counters& counters);
  CongestionControl(const CongestionControl&) = delete;
  CongestionControl& operator=(const CongestionControl&) = delete;
  ~CongestionControl() = default;

  const Windows& windows() const { return windows_; }
  bool in_fast_start() const { return fast_start_.has_value(); }
  // The flows that could take a turn.
  const Bitset256& ready() const { return fast_start_ ? fast_start_->ready() : windows_.ready(); }
  uint32_t qwnd_max() const;
  uint32_t target_gbps() const { return target_gbps_; }
  Duration min_rtt() const { return min_rtt_; }
  // Whether a flow could send new data, but for the rate limiter.
  bool HasWindow() const {
    return ready().any() && windows_.total_in_flight() < parameters_.max_in_flight;
  }
  // While this is true the QP must send no data. HandleTimer() ends it at deadline().
  bool paced() const { return limiter_.blocked(); }
  Time deadline() const { return limiter_.deadline(); }
  void HandleTimer(Time now) { limiter_.HandleTimer(now); }
  // Lets up to `unsent` packets go at once, as far as the window allows.
  void WaivePacing(uint64_t unsent);
  // The rate hint for a data header (§8.2.1), when `unsent` packets are left to send.
  uint32_t DesiredGbps(uint64_t unsent) const;

  // Call when there is data. Chooses one of `eligible`. `idle` says that nothing is in flight.
  std::optional<Turn> NextTurn(Time now, bool idle, const Bitset256& eligible);
  // See QueuePairSignals.
  void SetSmallBurst(uint32_t packets) { small_burst_ = packets; }
  void OnSent(uint32_t flow, uint32_t packets);
  void OnResent(Time now, uint32_t packets) { Pace(now, packets); }

  // `unsent` is how many packets have never been sent, and `data_pending` whether one could be now.
  void OnAck(Time now, const AckSignal& signal, const RttSample& rtt, bool data_pending,
             uint64_t unsent);
  // `sent` is when the lost packet was.
  void OnLoss(uint32_t flow, bool timeout, Time sent = kNever);
  // A hint that comes without an ack.
  void OnRateHint(uint32_t gbps) {
    if (gbps > 0) target_gbps_ = gbps;
  }
  void SetLinkGbps(double gbps) { link_gbps_ = gbps; }
  // Sets the windows of `flow` and all higher flows to 0. The config must already exclude them.
  void CloseFlowsFrom(uint32_t flow);

  // As in Windows.
  void SetUse(uint32_t flow, uint32_t in_flight, uint32_t room) {
    windows_.SetUse(flow, in_flight, room);
  }
  void Drain(uint32_t flow) { windows_.Drain(flow); }
  Bitset256 TakeDrained() { return windows_.TakeDrained(); }

 private:
  void Pace(Time now, uint32_t packets) {
    limiter_.OnSent(now, 8.0 * config_.mtu * packets, parameters_.rate_limit_gbps);
  }
  void EnterFastStart(Time now);
  void LeaveFastStart();
  QueuePairSignals Signals(Time now, uint64_t unsent) const;

  const TransportConfig& config_;
  CongestionParameters parameters_;
  uint32_t planes_;
  uint32_t small_burst_ = 0;
  Windows windows_;
  Baseline baseline_;
  RateLimiter limiter_;
  std::optional<Supervisor> supervisor_;
  std::optional<FastStart> fast_start_;
  Time fast_start_began_ = {};
  Time last_turn_ = {};
  SendRate* device_rate_;
  double link_gbps_;
  uint32_t target_gbps_ = 0;
  Smoothed rtt_;
  Duration min_rtt_ = Duration::zero();
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_CONGESTION_CONTROL_H_
