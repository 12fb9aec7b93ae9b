// `metaroce run`: a program, with the drop-in libraries in place of rdma-core's.

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/unique_fd.h"
#include "tools/cli/commands.h"
#include "lib/command/console.h"
#include "tools/run/drop_ins.h"
#include "tools/cli/options.h"
#include "tools/run/supervisor.h"

namespace metaroce::cli {
namespace {

namespace fs = std::filesystem;

// As in a shell.
constexpr int kCannotExecute = 126;
constexpr int kNoSuchProgram = 127;

// A private directory, made on first use and removed with what is in it.
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    if (!directory_.empty()) fs::remove_all(directory_, ignored);
  }

  absl::StatusOr<fs::path> PathOf(const char* name) {
    if (directory_.empty()) {
      std::error_code error;
      fs::path parent = fs::temp_directory_path(error);
      if (!parent.is_absolute() || !LoaderTakes(parent)) parent = P_tmpdir;
      std::string pattern = parent / "metaroce-XXXXXX";
      if (mkdtemp(pattern.data()) == nullptr) {
        return absl::ErrnoToStatus(errno, "cannot make a directory in " + parent.string());
      }
      directory_ = pattern;
    }
    return directory_ / name;
  }

 private:
  fs::path directory_;
};

// The file to which each device appends a line when it opens.
class Report {
 public:
  absl::Status Open(const std::string& path) {
    file_ =
        UniqueFd(open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666));
    if (!file_.valid()) return absl::ErrnoToStatus(errno, "cannot write the report " + path);
    first_size_ = Size();
    return absl::OkStatus();
  }

  // False also where there is no telling, as with a pipe or a terminal.
  bool Untouched() const { return first_size_ && Size() == first_size_; }

 private:
  std::optional<off_t> Size() const {
    struct stat status = {};
    if (fstat(file_.get(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
    return status.st_size;
  }

  UniqueFd file_;
  std::optional<off_t> first_size_;
};

void Export(const NamedValues& variables) {
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
}

absl::Status ExportDropIns(bool preload, Scratch& scratch) {
  METAROCE_ASSIGN_OR_RETURN(fs::path directory, FindDropIns());
  if (!LoaderTakes(directory)) {
    METAROCE_ASSIGN_OR_RETURN(const fs::path link, scratch.PathOf("lib"));
    std::error_code error;
    fs::create_directory_symlink(directory, link, error);
    if (error) return absl::ErrnoToStatus(error.value(), "cannot make " + link.string());
    directory = link;
  }
  Export(LoaderVariables(directory, preload));
  return absl::OkStatus();
}

void ExportMpiVariables(bool warn) {
  const MpiVariables variables = ChooseMpiVariables();
  Export(variables.missing);
  if (!warn) return;
  for (const std::string& bypass : variables.bypasses) {
    PrintNote(absl::StrCat("metaroce: warning: with ", bypass,
                           ", MPI's traffic may not go over MetaRoCE; unset it to be sure."));
  }
}

absl::Status ExportReport(std::string path, Scratch& scratch, Report& report) {
  if (path.empty()) {
    const absl::StatusOr<fs::path> own = scratch.PathOf("report");
    // Only the warning needs it, and a read-only container must still run the program.
    if (!own.ok()) return absl::OkStatus();
    path = *own;
  }
  Export({{"METAROCE_REPORT", path}});
  return report.Open(path);
}

// Returns a status in the form of waitpid()'s.
int Supervise(const RunFlags& flags, const RunOptions& options) {
  Supervisor supervisor;
  Scratch scratch;
  Report report;
  Export(options.variables);
  ExportMpiVariables(options.warn);
  absl::Status status = ExportDropIns(!flags.no_preload, scratch);
  if (status.ok()) status = ExportReport(options.report, scratch, report);
  if (!status.ok()) return W_EXITCODE(Finish(status), 0);

  status = supervisor.Start(flags.program);
  if (!status.ok()) {
    Finish(status);
    return W_EXITCODE(absl::IsNotFound(status) ? kNoSuchProgram : kCannotExecute, 0);
  }
  const int wait_status = supervisor.Wait();
  if (options.warn && report.Untouched()) {
    PrintNote(
        "metaroce: warning: the program never opened metaroce0, so nothing went over MetaRoCE. It "
        "may have needed no device, stopped early, chosen another transport, been linked "
        "statically or for another rdma-core than ours, or lost its environment through sudo, ssh "
        "or setuid.");
  }
  return wait_status;
}

}  // namespace

int Run(const RunFlags& flags) {
  const absl::StatusOr<RunOptions> options = ReadOptions(flags);
  if (!options.ok()) return Refuse(options.status());
  return EndAs(Supervise(flags, *options));
}

}  // namespace metaroce::cli
