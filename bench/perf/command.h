#ifndef METAROCE_BENCH_PERF_COMMAND_H_
#define METAROCE_BENCH_PERF_COMMAND_H_

#include "lib/command/subcommand.h"

namespace metaroce::bench {

cli::Subcommand PerfCommand();

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_COMMAND_H_
