// What kernel UDP and DPDK allow on one host with no protocol: to compare with `metaroce perf`.
// Of the library it uses only the copy with a CRC. Each function forks, so the caller must have no
// other thread.

#ifndef METAROCE_BENCH_LIMIT_LIMIT_H_
#define METAROCE_BENCH_LIMIT_LIMIT_H_

#include <chrono>
#include <cstdint>

#include "absl/status/statusor.h"
#include "bench/support/process.h"
#include "bench/support/round_trips.h"
#include "metaroce/time.h"

namespace metaroce::bench {

inline constexpr uint64_t kLimitPayloadBytes = 4096;
inline constexpr uint64_t kLimitPingBytes = 8;

struct LimitOptions {
  Duration duration = std::chrono::seconds(1);
  // The memory that each end of the bandwidth test cycles through: a multiple of
  // kLimitPayloadBytes.
  uint64_t working_set_bytes = uint64_t{1} << 20;
  Cpus cpus = {};
};

struct BandwidthLimit {
  // Payload that the receiver checked and copied.
  uint64_t bytes = 0;
  Duration elapsed = {};
};

// Streams GSO bursts of 15 packets into a GRO socket, with a CRC and one copy at each end. To
// `splice` spares the kernel's copy at the sender, and is Unimplemented where the kernel refuses.
absl::StatusOr<BandwidthLimit> MeasureBandwidthLimit(const LimitOptions& options, bool splice);

// The same work through DPDK's memif. A process can call it once.
absl::StatusOr<BandwidthLimit> MeasureDpdkLimit(const LimitOptions& options);

// Passes one small datagram back and forth, busy polling.
absl::StatusOr<RoundTrips> MeasureLatencyLimit(const LimitOptions& options);

}  // namespace metaroce::bench

// The DPDK limit is a module, so that the command links no DPDK. This is its one symbol.
// NOLINTNEXTLINE(readability-identifier-naming): a C name, since it is looked up as text.
extern "C" void metaroce_dpdk_limit(const metaroce::bench::LimitOptions& options,
                                    absl::StatusOr<metaroce::bench::BandwidthLimit>& result);

#endif  // METAROCE_BENCH_LIMIT_LIMIT_H_
