#include "lib/sim/scenario/plot.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/unique_fd.h"
#include "lib/command/console.h"
#include "lib/command/json.h"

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

bool Holds(const std::string& path, const std::string& text) {
  std::error_code error;
  if (std::filesystem::file_size(path, error) != text.size()) return false;
  std::ifstream file(path);
  return std::equal(text.begin(), text.end(), std::istreambuf_iterator<char>(file));
}

// Returns false if STEM.json or STEM.png is there already, for other data.
absl::StatusOr<bool> Claim(const std::string& stem, const std::string& json) {
  const std::string path = stem + ".json";
  if (Holds(path, json)) return true;
  if (std::error_code error; std::filesystem::exists(stem + ".png", error)) return false;
  // Exclusively, since several commands may be drawing into one directory.
  if (!UniqueFd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)).valid()) {
    const int error = errno;
    if (error == EEXIST) return false;
    return absl::ErrnoToStatus(error, "cannot write " + path);
  }
  std::ofstream file(path);
  file << json;
  file.close();
  if (!file) return absl::UnavailableError("cannot write " + path);
  return true;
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

absl::StatusOr<std::string> Plotter::Plot(const std::string& name, const std::string& json) const {
  // plot.py finds a file by a name that it reads from JSON, which must be UTF-8.
  const auto base = cli::Json::parse(cli::JsonLine(name)).get<std::string>();
  for (size_t number = 1;; ++number) {
    const std::string unique = number == 1 ? base : absl::StrCat(base, ".", number);
    const std::string stem = (std::filesystem::path(directory_) / unique).string();
    METAROCE_ASSIGN_OR_RETURN(const bool claimed, Claim(stem, json));
    if (!claimed) continue;
    if (!Execute({python_, "-c", Isolated(kScript), stem + ".json", stem + ".png"},
                 /*quiet=*/false)) {
      return absl::UnavailableError(absl::StrCat(python_, " could not draw ", stem, ".png"));
    }
    cli::PrintNote(absl::StrCat("drew ", stem, ".png"));
    return unique + ".json";
  }
}

}  // namespace metaroce::scenario
