// What `--local --provider dpdk` runs over in perf and ping: a shared-memory link for each plane,
// which needs no NIC, no huge page and no privilege.
#ifndef METAROCE_BENCH_SUPPORT_MEMIF_H_
#define METAROCE_BENCH_SUPPORT_MEMIF_H_

#include "absl/status/status.h"
#include "metaroce/config.h"

namespace metaroce::bench {

// Gives the two ends their planes and devices. They come with the same settings, in which `planes`
// is empty or a count.
absl::Status JoinByMemif(Config& client, Config& server);

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_SUPPORT_MEMIF_H_
