// Finds devices, and asks them; see lib/core/stat/protocol.h.

#ifndef METAROCE_TOOLS_STAT_CLIENT_H_
#define METAROCE_TOOLS_STAT_CLIENT_H_

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/stat/processes.h"
#include "tools/stat/sample.h"

namespace metaroce::stat_tool {

struct Target {
  Process process;
  std::string socket;
};

// The answer's records as one object. NotFound if the device has closed or is not that process's.
absl::StatusOr<Json> Ask(const Target& target, const std::string& request);

struct Survey {
  // These two run in step.
  std::vector<Target> targets;
  Json devices = Json::array();
  // Why there may be more.
  std::vector<absl::Status> problems;
};

// Asks the devices of `pid`, or if it has none those of its descendants, or with no `pid` all that
// we may. With a `pid`, there is at least a device or a problem.
Survey AskAll(std::optional<pid_t> pid, const std::string& request);

}  // namespace metaroce::stat_tool

#endif  // METAROCE_TOOLS_STAT_CLIENT_H_
