// The ranges of a simulated network's numbers. Within them no time overflows.

#ifndef METAROCE_PROVIDERS_SIM_OPTIONS_H_
#define METAROCE_PROVIDERS_SIM_OPTIONS_H_

#include <chrono>

#include "absl/status/status.h"
#include "metaroce/sim.h"
#include "metaroce/time.h"

namespace metaroce::sim {

inline constexpr Duration kMaxDelay = std::chrono::hours(24 * 365);

absl::Status CheckOptions(const SimOptions& options);
// With the nearest allowed value for each that CheckOptions() refuses.
SimOptions InRange(SimOptions options);

absl::Status CheckChange(const SimLinkChange& change);

}  // namespace metaroce::sim

#endif  // METAROCE_PROVIDERS_SIM_OPTIONS_H_
