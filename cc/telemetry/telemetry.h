// The default controller. It uses only the public interface of congestion.h.
//
// Delivery rate times queueing delay is the backlog: how many of the QP's packets wait in queues.
// In each round trip (a "round") the window moves so as to bring the backlog to a target. A small
// backlog keeps the bottleneck busy, and QPs with equal targets get equal rates whatever their
// RTTs. Marks, and loss that comes with delay, lower the target. They leave alone the part of the
// window that fills the path, so mistaking random loss for congestion costs little.
//
// Within the QP, window moves from flows with long queues to the others, and a flow that stays slow
// gets another path. docs/congestion.md has more.

#ifndef METAROCE_CC_TELEMETRY_TELEMETRY_H_
#define METAROCE_CC_TELEMETRY_TELEMETRY_H_

#include <memory>

#include "metaroce/congestion.h"

namespace metaroce::cc {

// Its entries in Device::controller_counters().
enum TelemetryCounter : uint8_t {
  kDelayCuts,
  kRandomLosses,
  kCongestionLosses,
  kReroutes,
  kDrainingRounds,
};

std::unique_ptr<CongestionController> MakeTelemetry();

}  // namespace metaroce::cc

#endif  // METAROCE_CC_TELEMETRY_TELEMETRY_H_
