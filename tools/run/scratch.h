#ifndef METAROCE_TOOLS_RUN_SCRATCH_H_
#define METAROCE_TOOLS_RUN_SCRATCH_H_

#include <sys/types.h>

#include <filesystem>

#include "absl/status/status.h"
#include "base/unique_fd.h"

namespace metaroce::run {

// The directory of lib/adapters/sysfs/run_directory.h. It is removed with what is in it, even if
// this process is killed.
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  // In TMPDIR, /tmp or /dev/shm. There must be no other thread.
  absl::Status Make(const std::filesystem::path& describer);

  // Empty until it is made.
  const std::filesystem::path& path() const { return path_; }

 private:
  void StartCleaner();
  void Remove() const;

  std::filesystem::path path_;
  // The cleaner removes the directory when this pipe closes.
  UniqueFd lifeline_;
  pid_t cleaner_ = 0;
};

}  // namespace metaroce::run

#endif  // METAROCE_TOOLS_RUN_SCRATCH_H_
