#ifndef METAROCE_CC_BASELINE_H_
#define METAROCE_CC_BASELINE_H_

#include <cstdint>
#include <optional>

#include "cc/windows.h"
#include "metaroce/config.h"
#include "metaroce/congestion.h"
#include "metaroce/counters.h"

namespace metaroce::cc {

// What one accepted ack says about congestion.
struct AckSignal {
  uint32_t flow = 0;
  uint32_t delivered = 0;  // Packets that this ack is the first to report.
  uint32_t marked = 0;
  bool window_limited = false;
  bool high_rtt = false;  // This sample is above the QP's smoothed RTT.
  uint32_t target_gbps = 0;
};

CongestionParameters ParametersOf(const TransportConfig& config);

// The required controller (§6.1.2): QWND gains ε packets each round trip, and loses β for each CE
// mark and λ for each loss. While it is above QWND_max, acks reduce it instead (§6.3.3).
//
// A decrease comes out of the flow that had the mark or loss. Increases go to the active flows in
// rotation, which §6.1.2 leaves to us: if each went to the flow that earned it, large flows would
// grow fastest and random loss would leave whole planes idle.
class Baseline {
 public:
  Baseline(const TransportConfig& config, const CongestionParameters& parameters, uint32_t planes,
           Counters& counters)
      : config_(config), parameters_(parameters), planes_(planes), counters_(counters) {}

  // A flow that fast start opened gains nothing until it has had an ack of its own (§6.1.3).
  void SetUnproven(uint32_t flow, bool unproven) { unproven_.Assign(flow, unproven); }

  // If the flow was the new one that increases go to, they no longer do.
  void OnClosed(uint32_t flow) {
    if (bootstrapping_ == flow) bootstrapping_.reset();
  }

  void OnAck(const AckSignal& signal, uint32_t qwnd_max, Windows& windows);
  void OnLoss(uint32_t flow, uint32_t packets, Windows& windows);

  // Adds a packet to the flow that is next in line. Returns false if none can take it.
  bool Grow(Windows& windows);
  // Brings a QWND that fast start left too small up to QWND_min.
  void RaiseToMinimum(Windows& windows);

  // The part of QWND that is less than a packet.
  double fraction() const { return fraction_; }

 private:
  void Increase(uint32_t packets, uint32_t qwnd_max, Windows& windows);
  void Decrease(uint32_t flow, double amount, Windows& windows);
  bool FollowRateHint(const AckSignal& signal, uint32_t qwnd_max, Windows& windows);
  std::optional<uint32_t> ChooseFlowToGrow(Windows& windows);
  void ConsiderNewFlow(Windows& windows, bool others_full);

  const TransportConfig& config_;
  const CongestionParameters& parameters_;
  uint32_t planes_;
  Counters& counters_;
  double fraction_ = 0;
  uint32_t rotation_ = 0;
  std::optional<uint32_t> bootstrapping_;  // §7.4.2.
  Bitset256 unproven_;
  Bitset256 slow_;  // With `skip_high_rtt`: the flows whose latest RTT was above the QP's.
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_BASELINE_H_
