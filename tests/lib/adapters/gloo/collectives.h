// Each runs one of Gloo's algorithms on about `bytes` for each rank, and returns whether the result
// is exact. Every word differs by rank and position, so a misplaced one shows.

#ifndef METAROCE_TESTS_LIB_ADAPTERS_GLOO_COLLECTIVES_H_
#define METAROCE_TESTS_LIB_ADAPTERS_GLOO_COLLECTIVES_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "tests/lib/adapters/gloo/ranks.h"

namespace metaroce::gloo_test {

using Words = std::vector<uint32_t>;

Words Pattern(int seed, size_t bytes);

bool AllReduce(const ContextPtr& context, size_t bytes);
bool AllGather(const ContextPtr& context, size_t bytes);
bool ReduceScatter(const ContextPtr& context, size_t bytes);
bool Broadcast(const ContextPtr& context, size_t bytes);
bool AllToAll(const ContextPtr& context, size_t bytes);
void Barrier(const ContextPtr& context);

struct Collective {
  const char* name;
  bool (*run)(const ContextPtr&, size_t bytes);
};

inline constexpr std::array<Collective, 5> kCollectives = {{{"all-reduce", AllReduce},
                                                            {"all-gather", AllGather},
                                                            {"reduce-scatter", ReduceScatter},
                                                            {"broadcast", Broadcast},
                                                            {"all-to-all", AllToAll}}};

// The rest of Gloo's algorithms, most of them on bound buffers.
std::vector<Collective> OtherAlgorithms();

}  // namespace metaroce::gloo_test

#endif  // METAROCE_TESTS_LIB_ADAPTERS_GLOO_COLLECTIVES_H_
