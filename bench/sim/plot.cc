#include "bench/sim/plot.h"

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
#include "bench/sim/report.h"

namespace metaroce::bench::sim {
namespace {

constexpr const char* kScript =
#include "plot_script.inc"
    ;

// Returns whether it ran and exited with 0.
bool RunPython(std::vector<std::string> arguments, bool quiet) {
  arguments.insert(arguments.begin(), {"python3", "-c"});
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

absl::Status PrepareToPlot(const std::string& directory) {
  if (!RunPython({Isolated("import matplotlib")}, /*quiet=*/true)) {
    return absl::FailedPreconditionError(
        "--plot needs a python3 on the PATH that has matplotlib; on Debian or Ubuntu, install "
        "python3-matplotlib");
  }
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot make the directory ", directory));
}

absl::Status Plot(const std::string& directory, const std::string& name, const Series& series) {
  const std::string stem = (std::filesystem::path(directory) / name).string();
  std::ofstream file(stem + ".json");
  file << JsonSeries(name, series);
  file.close();
  if (!file) return absl::UnavailableError(absl::StrCat("cannot write ", stem, ".json"));
  if (RunPython({Isolated(kScript), stem + ".json", stem + ".png"}, /*quiet=*/false))
    return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("python3 could not draw ", stem, ".png"));
}

}  // namespace metaroce::bench::sim
