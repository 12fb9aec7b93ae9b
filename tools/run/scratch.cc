#include "tools/run/scratch.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

#include "base/process/errors.h"
#include "lib/adapters/sysfs/run_directory.h"
#include "tools/run/drop_ins.h"

namespace metaroce::run {

Scratch::~Scratch() {
  Remove();
  lifeline_ = UniqueFd();
  if (cleaner_ > 0) waitpid(cleaner_, nullptr, 0);
}

absl::Status Scratch::Make(const std::filesystem::path& describer) {
  std::error_code error;
  for (const char* place : std::array<const char*, 3>{std::getenv("TMPDIR"), "/tmp", "/dev/shm"}) {
    if (place == nullptr) continue;
    // The kernel gives a program its working directory without links.
    std::string pattern = std::filesystem::canonical(place, error) / "metaroce-XXXXXX";
    if (error || !LoaderTakes(pattern) || pattern.size() > sysfs::kMaxRunDirectory) continue;
    if (mkdtemp(pattern.data()) == nullptr) continue;
    path_ = pattern;
    break;
  }
  if (path_.empty()) return SystemError("make a directory in TMPDIR, /tmp or /dev/shm");
  StartCleaner();

  const sysfs::RunDirectory run(path_.native());
  std::filesystem::create_directory(run.Devices().view(), error);
  if (!error) {
    std::filesystem::create_directories(std::string(run.CommonTree().view()) + "/dev/infiniband",
                                        error);
  }
  if (!error) std::filesystem::create_symlink(describer, run.Describer().view(), error);
  return error ? ErrnoStatus(error.value(), "cannot write in " + path_.string()) : absl::OkStatus();
}

void Scratch::StartCleaner() {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const UniqueFd cleaners_end(ends[0]);
  lifeline_ = UniqueFd(ends[1]);
  cleaner_ = fork();
  if (cleaner_ != 0) return;
  // Launchers kill the whole process group.
  setsid();
  lifeline_ = UniqueFd();
  char none = 0;
  [[maybe_unused]] const ssize_t size = read(cleaners_end.get(), &none, 1);
  Remove();
  _exit(EXIT_SUCCESS);
}

// A process that is still running may add a file meanwhile. None can once the top has gone.
void Scratch::Remove() const {
  constexpr int kAttempts = 10;
  std::error_code error;
  for (int i = 0; i < kAttempts && std::filesystem::exists(path_, error); ++i) {
    std::filesystem::remove_all(path_, error);
  }
}

}  // namespace metaroce::run
