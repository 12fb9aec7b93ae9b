// The client's part. It waits for a first answer on each plane, counts small probes on all of them
// at once, and then on one at a time finds the largest PDU and measures a short stream.

#ifndef METAROCE_TOOLS_PING_PROBER_H_
#define METAROCE_TOOLS_PING_PROBER_H_

#include <functional>
#include <vector>

#include "metaroce/config.h"
#include "metaroce/provider.h"
#include "tools/ping/measurement.h"
#include "tools/ping/side.h"

namespace metaroce::ping {

struct Clock {
  std::function<Time()> now = {};
  // Returns by that time, and sooner if something may have arrived.
  std::function<void(Time)> wait = {};
};

// Measures each pair of ports that the wiring joins.
std::vector<Measurement> Measure(Provider& provider, const Side& ours, const Side& theirs,
                                 const TransportConfig& config, const Plan& plan,
                                 const Clock& clock);

// The largest PDU that can be tried between two ports.
size_t MaxProbeBytes(const Port& ours, const Port& theirs);

}  // namespace metaroce::ping

#endif  // METAROCE_TOOLS_PING_PROBER_H_
