#ifndef METAROCE_CC_TELEMETRY_ROUND_H_
#define METAROCE_CC_TELEMETRY_ROUND_H_

#include "metaroce/congestion.h"

namespace metaroce::cc {

// The parts of `telemetry` compute in packets and nanoseconds.
inline double Ns(Duration duration) { return static_cast<double>(duration.count()); }
inline double PacketsPerNs(double gbps, const QueuePairSignals& signals) {
  return gbps / (8.0 * signals.mtu);
}

// How long a software endpoint commonly goes without polling its sockets.
inline constexpr double kPauseNs = 100e3;
// How long it may have to wait for a core.
inline constexpr double kTimeSliceNs = 4e6;

// A provider has large bursts when a send costs much and a packet little. Each end then processes a
// batch of many bursts before it polls again.
inline bool WorksInBatches(const QueuePairSignals& signals) { return signals.burst > 4; }

// Whether the whole device sends less than a burst in a pause. One QP's own rate would not tell a
// slow path from a busy host.
inline bool IsSlow(const QueuePairSignals& signals) {
  return PacketsPerNs(signals.device_gbps, signals) * kPauseNs < signals.burst;
}

// What the acks of one round trip say of the path.
struct Round {
  Round(const QueuePairSignals& signals, Duration base_rtt, uint32_t max_burst);

  double backlog() const { return rate * delay; }

  uint32_t burst;  // As it was sent.
  double rate;     // Of delivery.
  double base;
  // Above the base RTT: the least sample, and the mean.
  double least_delay;
  double mean_delay;
  // On a slow path, much of the mean is time in which either host did not run. That part is the
  // jitter, and the rest is queueing delay.
  double jitter = 0;
  double delay;
  // The delay that is surest to be a queue, and whether it is more than bursts and hosts explain.
  double standing_delay;
  bool sees_queue;
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_TELEMETRY_ROUND_H_
