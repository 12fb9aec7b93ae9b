#include "cc/telemetry/round.h"

#include <algorithm>

namespace metaroce::cc {
namespace {

// Delays below this part of the base RTT are noise, as are those of waking an idle host.
constexpr double kNoiseOfBase = 1.0 / 16;
constexpr double kWakeUpNs = 300e3;

}  // namespace

Round::Round(const QueuePairSignals& signals, Duration base_rtt, uint32_t max_burst)
    : burst(std::min(max_burst, signals.burst)),
      rate(signals.recent.delivered / std::max(1.0, Ns(signals.elapsed))),
      base(Ns(base_rtt)),
      least_delay(Ns(signals.recent_min_rtt - base_rtt)),
      mean_delay(std::max(0.0, Ns(signals.recent.mean_rtt - base_rtt))) {
  const bool software = WorksInBatches(signals);
  // With several planes the least sample may be from an idle one, and so says little of the others.
  const bool least_tells = signals.planes == 1;
  if (software && IsSlow(signals)) {
    const double behind_own_burst = burst / rate / 2;
    jitter = std::max(0.0, mean_delay - least_delay - behind_own_burst);
    // The target backlog, about a full burst, already lasts through that much of a pause.
    const double pause = least_tells ? kTimeSliceNs - signals.burst / rate : 0;
    jitter = std::min(jitter, std::max(kNoiseOfBase * base, pause));
  }
  delay = mean_delay - jitter;

  double noise = std::max(kNoiseOfBase * base, software ? kWakeUpNs : 0);
  if (signals.link_gbps > 0) {
    // A packet waits behind its own burst, and behind those that are kept queued at a busy link.
    const double link_rate = PacketsPerNs(signals.link_gbps / signals.planes, signals);
    const double use = std::min(1.0, rate / (link_rate * signals.planes));
    noise = std::max(noise, (0.75 + 2.25 * use) * signals.burst / link_rate);
  } else if (!software) {
    noise = std::max(noise, std::min(base / 4, signals.burst * signals.planes / rate));
  }
  standing_delay = software && least_tells ? least_delay : mean_delay;
  sees_queue = standing_delay > noise;
}

}  // namespace metaroce::cc
