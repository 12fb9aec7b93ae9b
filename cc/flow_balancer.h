#ifndef METAROCE_CC_FLOW_BALANCER_H_
#define METAROCE_CC_FLOW_BALANCER_H_

#include <cstdint>
#include <vector>

#include "metaroce/congestion.h"

namespace metaroce::cc {

// Shares a QP's window out among its flows, for the telemetry controller.
//
// The more flows, the more evenly ECMP loads the links; but a flow with less than a burst or two
// wastes the provider's batching. So it keeps as many as that allows, equally many on each plane.
// Window then moves from flows with a longer RTT than the QP's to those with a shorter, and a flow
// that stays far behind gets another path.
class FlowBalancer {
 public:
  // Sets the parameters by which the baseline opens flows, for a QWND of this size.
  static void PlanFlows(CongestionContext& qp, uint32_t qwnd);
  // Closes flows that a fallen QWND can no longer feed.
  static void CloseSpareFlows(CongestionContext& qp);

  // Once a round. `delay_ns` is its mean queueing delay, and `rate` its packets a nanosecond.
  // Returns by how many packets it lowered QWND.
  int Shift(CongestionContext& qp, double delay_ns, double rate);

 private:
  struct Flow {
    float owed = 0;  // The part of a change that is less than a packet.
    uint8_t slow_rounds = 0;
  };

  std::vector<Flow> flows_;
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_FLOW_BALANCER_H_
