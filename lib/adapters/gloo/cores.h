// The cores that a rank runs on. Ranks that share them must not each start a thread for every one.

#ifndef METAROCE_LIB_ADAPTERS_GLOO_CORES_H_
#define METAROCE_LIB_ADAPTERS_GLOO_CORES_H_

#include <cstdint>

namespace metaroce::gloo_transport {

struct Cores {
  static Cores OfThisProcess();

  uint32_t count = 1;
  // Equal for processes that may run on the same cores of one machine, even in different network
  // namespaces or containers.
  uint32_t id = 0;
};

}  // namespace metaroce::gloo_transport

#endif  // METAROCE_LIB_ADAPTERS_GLOO_CORES_H_
