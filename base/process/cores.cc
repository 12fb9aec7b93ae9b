#include "base/process/cores.h"

#include <algorithm>
#include <cstdint>
#include <fstream>

namespace metaroce {

// A container sees its own cgroup at the top of the mount, whatever path /proc gives.
std::optional<size_t> CpuQuota(const std::string& root) {
  std::optional<size_t> least;
  std::ifstream cgroups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(cgroups, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":cpu,") == std::string::npos &&
        line.find(":cpu:") == std::string::npos)
      continue;
    const std::string mount = root + (unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    std::string path = line.substr(std::min(line.find('/'), line.size())) + "/";
    while (!path.empty()) {
      path.erase(path.rfind('/'));
      int64_t quota = 0;  // "max" or -1 if there is none.
      int64_t period = 0;
      if (unified) {
        std::ifstream(mount + path + "/cpu.max") >> quota >> period;
      } else {
        std::ifstream(mount + path + "/cpu.cfs_quota_us") >> quota;
        std::ifstream(mount + path + "/cpu.cfs_period_us") >> period;
      }
      if (quota <= 0 || period <= 0) continue;
      least = std::min<size_t>(least.value_or(SIZE_MAX), (quota + period - 1) / period);
    }
  }
  return least;
}

}  // namespace metaroce
