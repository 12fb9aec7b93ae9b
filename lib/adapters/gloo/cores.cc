#include "lib/adapters/gloo/cores.h"

#include <unistd.h>

#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/process/cores.h"

namespace metaroce::gloo_transport {

Cores Cores::OfThisProcess() {
  std::string identity;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> identity;
  const std::vector<int> cpus = AllowedCpus(getpid());
  identity += absl::StrJoin(cpus, ",");
  return {.count = static_cast<uint32_t>(cpus.size()),
          .id = static_cast<uint32_t>(std::hash<std::string>()(identity))};
}

}  // namespace metaroce::gloo_transport
