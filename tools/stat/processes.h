// What /proc says of processes and their devices.

#ifndef METAROCE_TOOLS_STAT_PROCESSES_H_
#define METAROCE_TOOLS_STAT_PROCESSES_H_

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace metaroce::stat_tool {

struct Process {
  pid_t pid = 0;
  pid_t parent = 0;
  std::string command = {};
  bool stopped = false;
};

std::optional<Process> ReadProcess(pid_t pid);

// These two are in the order of their PIDs.
std::vector<Process> AllProcesses();
std::vector<Process> DescendantsOf(pid_t ancestor);

// A path to connect to for each device. A forked child also has those of its parent's.
absl::StatusOr<std::vector<std::string>> SocketsOf(pid_t pid);

}  // namespace metaroce::stat_tool

#endif  // METAROCE_TOOLS_STAT_PROCESSES_H_
