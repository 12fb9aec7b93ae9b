#include "lib/adapters/gloo/cores.h"

#include <sched.h>
#include <unistd.h>

#include <fstream>
#include <functional>
#include <string>

namespace metaroce::gloo_transport {

Cores Cores::OfThisProcess() {
  std::string identity;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> identity;
  cpu_set_t allowed = {};
  // It fails only on a machine with more cores than a cpu_set_t holds.
  const bool known = sched_getaffinity(getpid(), sizeof(allowed), &allowed) == 0;
  identity.append(reinterpret_cast<const char*>(&allowed), sizeof(allowed));
  return {.count = static_cast<uint32_t>(known ? CPU_COUNT(&allowed) : CPU_SETSIZE),
          .id = static_cast<uint32_t>(std::hash<std::string>()(identity))};
}

}  // namespace metaroce::gloo_transport
