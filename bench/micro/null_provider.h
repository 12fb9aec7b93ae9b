#ifndef METAROCE_BENCH_MICRO_NULL_PROVIDER_H_
#define METAROCE_BENCH_MICRO_NULL_PROVIDER_H_

#include <memory>
#include <utility>

#include "metaroce/provider.h"

namespace metaroce::bench {

// Two providers that hand each other their buffers, with no copy and no system call, in bursts as
// large as udp's. Both belong to one thread.
std::pair<std::unique_ptr<Provider>, std::unique_ptr<Provider>> OpenNullProviders();

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_MICRO_NULL_PROVIDER_H_
