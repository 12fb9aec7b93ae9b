// `metaroce perf`, without its flags and its output.

#ifndef METAROCE_BENCH_PERF_RUN_H_
#define METAROCE_BENCH_PERF_RUN_H_

#include <cstdint>
#include <string>

#include "bench/perf/observer.h"
#include "bench/perf/parameters.h"
#include "bench/perf/result.h"
#include "bench/support/process.h"
#include "metaroce/config.h"

namespace metaroce::bench {

inline constexpr uint16_t kDefaultPerfPort = 18515;

struct PerfOptions {
  // Valid ones. A server uses only the test, and takes the rest from its client.
  Parameters parameters = {};
  Config config = {};
  // The server to connect to. Without one, and unless `local`, this end is the server.
  std::string host = {};
  // Where a server listens. Port 0 takes a free one.
  std::string bind = "::";
  uint16_t port = kDefaultPerfPort;
  // Forks a server and is its client. The caller must have no other thread.
  bool local = false;
  Cpus cpus = {};
};

// A run that fails still returns what it had measured.
Outcome RunPerf(const PerfOptions& options, Observer& observer);

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_RUN_H_
