#ifndef METAROCE_BASE_PROCESS_CGROUPS_H_
#define METAROCE_BASE_PROCESS_CGROUPS_H_

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace metaroce {

struct Cgroup {
  std::string directory;
  bool unified;  // Version 2.
};

// The process's cgroups of one controller, such as "cpu", with their ancestors, whose limits hold
// too. Not all exist: a container may have its own group at the top of the mount, and yet be told
// the path from the host's. The files are under `root`.
inline std::vector<Cgroup> CgroupsOf(const std::string& controller, const std::string& root) {
  std::vector<Cgroup> cgroups;
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3) continue;
    const bool unified = fields[1].empty();
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    if (!unified && std::ranges::count(controllers, controller) == 0) continue;
    for (std::string path = fields[2];; path.erase(path.rfind('/'))) {
      cgroups.push_back(
          {absl::StrCat(root, "/sys/fs/cgroup/", unified ? "" : controller, path), unified});
      if (path.rfind('/') == std::string::npos) break;
    }
  }
  return cgroups;
}

}  // namespace metaroce

#endif  // METAROCE_BASE_PROCESS_CGROUPS_H_
