#ifndef METAROCE_TOOLS_VALIDATE_LAUNCHER_H_
#define METAROCE_TOOLS_VALIDATE_LAUNCHER_H_

#include <functional>
#include <optional>
#include <string>

namespace metaroce::validate {

// What torchrun, mpirun or Slurm tells a process, as text.
struct Launched {
  std::optional<std::string> rank = {};
  std::optional<std::string> ranks = {};
  std::optional<std::string> root = {};
};

// `variable` works as getenv() does.
Launched AskLauncher(const std::function<const char*(const char*)>& variable);

}  // namespace metaroce::validate

#endif  // METAROCE_TOOLS_VALIDATE_LAUNCHER_H_
