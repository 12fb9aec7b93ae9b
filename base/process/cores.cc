#include "base/process/cores.h"

#include <algorithm>
#include <cstdint>
#include <fstream>

#include "base/process/cgroups.h"

namespace metaroce {

std::optional<size_t> CpuQuota(const std::string& root) {
  std::optional<size_t> least;
  for (const auto& [directory, unified] : CgroupsOf("cpu", root)) {
    int64_t quota = 0;  // "max" or -1 if there is none.
    int64_t period = 0;
    if (unified) {
      std::ifstream(directory + "/cpu.max") >> quota >> period;
    } else {
      std::ifstream(directory + "/cpu.cfs_quota_us") >> quota;
      std::ifstream(directory + "/cpu.cfs_period_us") >> period;
    }
    if (quota <= 0 || period <= 0) continue;
    least = std::min<size_t>(least.value_or(SIZE_MAX), (quota + period - 1) / period);
  }
  return least;
}

}  // namespace metaroce
