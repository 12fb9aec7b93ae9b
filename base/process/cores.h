#ifndef METAROCE_BASE_PROCESS_CORES_H_
#define METAROCE_BASE_PROCESS_CORES_H_

#include <sched.h>
#include <sys/types.h>

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace metaroce {

// The CPUs that a thread may run on, in order. 0 names the calling thread, and getpid() the main
// one, whose CPUs are usually those that the process was given.
inline std::vector<int> AllowedCpus(pid_t thread = 0) {
  cpu_set_t allowed;
  // It fails only on a host with more CPUs than a cpu_set_t holds.
  const bool known = sched_getaffinity(thread, sizeof(allowed), &allowed) == 0;
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!known || CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

// How many CPUs' worth of time the process's cgroups allow it, rounded up, as with `docker --cpus`.
// The files are read under `root`.
std::optional<size_t> CpuQuota(const std::string& root = "");

}  // namespace metaroce

#endif  // METAROCE_BASE_PROCESS_CORES_H_
