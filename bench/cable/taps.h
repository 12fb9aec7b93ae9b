// The two ends of a cable, as tap interfaces.

#ifndef METAROCE_BENCH_CABLE_TAPS_H_
#define METAROCE_BENCH_CABLE_TAPS_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "bench/cable/cable.h"
#include "metaroce/time.h"

namespace metaroce::bench {

// Makes the interface `name`, which lasts as long as the descriptor, in a network namespace of
// `ip netns`. The calling thread stays in that namespace.
absl::StatusOr<UniqueFd> OpenTap(const std::string& name_space, const std::string& name);

// Carries frames both ways for `duration`, or until a tap fails.
absl::Status Carry(Cable& cable, const UniqueFd& first, const UniqueFd& second, Duration duration);

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_CABLE_TAPS_H_
