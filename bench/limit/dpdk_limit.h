// The DPDK limit is a module, so that the command links no DPDK.
#ifndef METAROCE_BENCH_LIMIT_DPDK_LIMIT_H_
#define METAROCE_BENCH_LIMIT_DPDK_LIMIT_H_

#include "bench/limit/limit.h"

// The one symbol that it exports.
// NOLINTNEXTLINE(readability-identifier-naming): a C name, since it is looked up as text.
extern "C" void metaroce_dpdk_limit(const metaroce::bench::LimitOptions& options,
                                    absl::StatusOr<metaroce::bench::BandwidthLimit>& result);

#endif  // METAROCE_BENCH_LIMIT_DPDK_LIMIT_H_
