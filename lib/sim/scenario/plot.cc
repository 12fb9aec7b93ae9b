
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "lib/sim/scenario/report.h"

namespace metaroce::scenario {
namespace {

constexpr const char* kScript =
#include "plot_script.inc"
    ;

// Returns whether it ran and exited with 0.
bool Execute(std::vector<std::string> arguments, bool quiet) {
  std::vector<char*> argv(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); ++i) argv[i] = arguments[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (quiet) posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return false;
  int status = 0;
  while (waitpid(pid, &status, 0) < 0) {
    if (errno != EINTR) return false;
  }
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

// `python3 -c` would import from the working directory before the system's.
std::string Isolated(const char* program) {
  return absl::StrCat("import sys; sys.path[:] = filter(None, sys.path)\n", program);
}

}  // namespace

absl::StatusOr<Plotter> Plotter::Open(const std::string& directory) {
  // The one on the PATH may be a user's own, which does not see the system's packages.
  for (const char* python : {"python3", "/usr/bin/python3"}) {
    if (!Execute({python, "-c", Isolated("import matplotlib")}, /*quiet=*/true)) continue;
    std::error_code error;
    std::filesystem::create_directories(directory, error);
    if (!error) return Plotter(python, directory);
    return absl::ErrnoToStatus(error.value(),
                               absl::StrCat("cannot make the directory ", directory));
  }
  return absl::FailedPreconditionError(
      "--plot needs python3 with matplotlib; on Debian or Ubuntu, install python3-matplotlib");
}

absl::Status Plotter::Plot(const std::string& name, const Series& series) const {
  const std::string stem = (std::filesystem::path(directory_) / name).string();
  std::ofstream file(stem + ".json");
  file << JsonSeries(name, series);
  file.close();
  if (!file) return absl::UnavailableError(absl::StrCat("cannot write ", stem, ".json"));
  if (Execute({python_, "-c", Isolated(kScript), stem + ".json", stem + ".png"}, /*quiet=*/false)) {
    return absl::OkStatus();
  }
  return absl::UnavailableError(absl::StrCat(python_, " could not draw ", stem, ".png"));
}

}  // namespace metaroce::scenario
