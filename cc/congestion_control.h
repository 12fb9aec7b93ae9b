#ifndef METAROCE_CC_CONGESTION_CONTROL_H_
#define METAROCE_CC_CONGESTION_CONTROL_H_

#include <cstdint>
#include <optional>

#include "cc/baseline.h"
#include "cc/fast_start.h"
#include "cc/windows.h"
#include "metaroce/config.h"
#include "metaroce/counters.h"
#include "metaroce/time.h"

namespace metaroce::cc {

// Decides what one QP may send: by fast start at first, and then by the windows that the baseline
// controller keeps.
class CongestionControl {
 public:
  // `burst` is how many full packets the provider likes to send at once.
  CongestionControl(const TransportConfig& config, uint32_t planes, uint32_t burst,
                    Counters& counters)
      : config_(config),
        planes_(planes),
        windows_(burst),
        baseline_(config, planes, counters),
        fast_start_({config, planes}) {}

  const Windows& windows() const { return windows_; }
  bool in_fast_start() const { return fast_start_.has_value(); }
  bool HasTurn() const { return in_fast_start() || windows_.HasTurn(); }

  // Ask when there is data to send. `idle` says that nothing is in flight, and `rtt` is the QP's.
  std::optional<Turn> NextTurn(Time now, Duration rtt, bool idle);
  void OnSent(uint32_t flow, uint32_t packets);

  void SetUse(uint32_t flow, uint32_t in_flight, uint32_t room) {
    windows_.SetUse(flow, in_flight, room);
  }
  void OnAck(const AckSignal& signal, bool data_pending);
  void OnLoss(uint32_t flow, uint32_t packets);
  // Takes the windows of `flow` and all above it away. The config must no longer allow them.
  void CloseFlowsFrom(uint32_t flow);

 private:
  void LeaveFastStart();

  const TransportConfig& config_;
  uint32_t planes_;
  Windows windows_;
  Baseline baseline_;
  std::optional<FastStart> fast_start_;
  Time fast_start_began_ = {};
  Time last_turn_ = {};
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_CONGESTION_CONTROL_H_
