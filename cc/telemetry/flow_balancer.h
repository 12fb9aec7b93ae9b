#ifndef METAROCE_CC_TELEMETRY_FLOW_BALANCER_H_
#define METAROCE_CC_TELEMETRY_FLOW_BALANCER_H_

#include <cstdint>
#include <vector>

#include "metaroce/congestion.h"

namespace metaroce::cc {

// Divides a QP's window among its flows, for the telemetry controller.
//
// The more flows, the more evenly ECMP loads the links, but a flow with less than a burst or two
// wastes the provider's batching. So it keeps as many flows as that allows, equally many on each
// plane. Window then moves from flows with a longer RTT than the QP's to those with a shorter, and
// a flow that stays much slower gets another path.
class FlowBalancer {
 public:
  // Sets the parameters by which the baseline opens flows, for a QWND of this size.
  static void PlanFlows(CongestionContext& qp, uint32_t qwnd);
  // Closes the flows that QWND has become too small for.
  static void CloseSpareFlows(CongestionContext& qp);
  // A window of fewer packets than planes would stay on the same ports, and more QPs may wait at
  // those than at others. So while the QP waits for its turns, its window moves from plane to
  // plane.
  static void TakePlanesInTurn(CongestionContext& qp);

  // Call once a round, with its mean queueing delay and its delivery rate in packets a nanosecond.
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

#endif  // METAROCE_CC_TELEMETRY_FLOW_BALANCER_H_
