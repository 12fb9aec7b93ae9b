// `metaroce run`: a program, with the drop-in libraries in place of rdma-core's.

#include "tools/run/command.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

#include <memory>
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/net/loopback.h"
#include "base/process/log.h"
#include "base/status.h"
#include "base/text/text.h"
#include "base/unique_fd.h"
#include "lib/command/console.h"
#include "lib/command/device_flags.h"
#include "lib/config/setting.h"
#include "providers/module/verbs_nic.h"
#include "tools/run/drop_ins.h"
#include "tools/run/supervisor.h"

namespace metaroce::run {
namespace {

namespace fs = std::filesystem;

// As in a shell.
constexpr int kCannotExecute = 126;
constexpr int kNoSuchProgram = 127;

constexpr const char* kRunFooter =
    R"(The program and its arguments follow --, and are passed on untouched. Examples:
  metaroce run -- ibv_devinfo
  metaroce run --planes eth0,eth1 -- ib_write_bw             on the server, and then
  metaroce run --planes eth0,eth1 -- ib_write_bw 10.0.0.2    on the client

The program and its children find the RoCE device metaroce0. The flags reach them as METAROCE_*
variables, so a profile must be in a file. The exit status is the program's.)";

struct RunFlags {
  std::vector<std::string> program = {};  // With its arguments.
  std::string report = {};
  bool no_preload = false;
  cli::DeviceFlags device = {};
  // The METAROCE_* variables that stand for `device`. Of two with one name, the later wins.
  NamedValues variables = {};
  bool lacks_planes = false;
};

// The file that a flag or else a variable names, or "". The path is absolute, because the program
// may change its directory before it opens a device.
std::string ReadPath(std::string path, const char* variable) {
  const char* value = std::getenv(variable);
  if (path.empty() && value != nullptr) path = std::string(Trim(value));
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  return error ? path : absolute.string();
}

absl::Status AddVariable(const std::string& name, const std::string& value, const Config& config,
                         NamedValues& variables) {
  const absl::StatusOr<const Setting*> setting = FindSetting(name);
  if (!setting.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--set cannot pass ", name, " to a program; put profiles in a file, for --config"));
  }
  // A blank variable would count as unset, and so let the file's value through.
  variables.emplace_back(absl::StrCat("METAROCE_", absl::AsciiStrToUpper((*setting)->name())),
                         Trim(value).empty() ? (*setting)->Format(config) : value);
  return absl::OkStatus();
}

absl::Status CheckRunFlags(RunFlags& flags) {
  METAROCE_RETURN_IF_ERROR(cli::Require(
      !flags.program.empty(), "name a program after --, as in: metaroce run -- ibv_devinfo"));
  flags.report = ReadPath(flags.report, "METAROCE_REPORT");
  const std::string file = ReadPath(flags.device.file, "METAROCE_CONFIG");
  if (std::error_code error; fs::is_fifo(file, error)) {
    return absl::InvalidArgumentError(
        absl::StrCat(file, " is a pipe, but each device that the program opens reads it anew"));
  }
  if (!file.empty()) flags.variables.emplace_back("METAROCE_CONFIG", file);
  Config config;
  METAROCE_RETURN_IF_ERROR(flags.device.ReadConfig(config));
  if (config.provider == "dpdk") {
    for (const std::string& plane : config.planes) {
      METAROCE_RETURN_IF_ERROR(internal::CheckPortUnderDropIn(plane.substr(0, plane.find('='))));
    }
  }
  flags.lacks_planes = config.provider == "udp" && config.planes.empty();
  for (const auto& [name, value] : flags.device.settings) {
    METAROCE_RETURN_IF_ERROR(AddVariable(name, value, config, flags.variables));
  }
  return absl::OkStatus();
}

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
    path_ = path;
    first_size_ = Size();
    return absl::OkStatus();
  }

  // False also where that cannot be known, as with a pipe or a terminal.
  bool Untouched() const { return first_size_ && Size() == first_size_; }

  // Whether a device was opened, and none says that a packet reached it or that it has told the
  // user of an absent peer.
  bool ShowsUnexplainedSilence() const {
    if (!first_size_ || Untouched()) return false;
    std::ifstream lines(path_);
    lines.seekg(*first_size_);
    for (std::string line; std::getline(lines, line);) {
      if (line.find(R"("peer_absent":true)") != std::string::npos) return false;
      for (const std::string_view key : {R"("acks_received":)", R"("packets_received":)"}) {
        for (size_t at = 0; (at = line.find(key, at)) != std::string::npos;) {
          at += key.size();
          if (line[at] != '0') return false;
        }
      }
    }
    return true;
  }

 private:
  std::optional<off_t> Size() const {
    struct stat status = {};
    if (fstat(file_.get(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
    return status.st_size;
  }

  std::string path_;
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
    cli::PrintNote(absl::StrCat("metaroce: warning: with ", bypass,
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
int Supervise(const RunFlags& flags) {
  ReadLogLevel();
  const bool warn = Logs(LogLevel::kError);
  Supervisor supervisor;
  Scratch scratch;
  Report report;
  Export(flags.variables);
  ExportMpiVariables(warn);
  absl::Status status = ExportDropIns(!flags.no_preload, scratch);
  if (status.ok()) status = ExportReport(flags.report, scratch, report);
  if (!status.ok()) return W_EXITCODE(cli::Finish(status), 0);

  status = supervisor.Start(flags.program);
  if (!status.ok()) {
    cli::Finish(status);
    return W_EXITCODE(absl::IsNotFound(status) ? kNoSuchProgram : kCannotExecute, 0);
  }
  const int wait_status = supervisor.Wait();
  if (warn && report.Untouched()) {
    cli::PrintNote(
        "metaroce: warning: the program never opened metaroce0, so nothing went over MetaRoCE. It "
        "may have needed no device, stopped early, chosen another transport, been linked "
        "statically or for another rdma-core than ours, or lost its environment through sudo, ssh "
        "or setuid.");
  }
  // If only this end lacks planes, the other fails first, and all that this one sees is that it
  // left.
  const bool failed = WIFEXITED(wait_status) && WEXITSTATUS(wait_status) != 0;
  if (warn && failed && flags.lacks_planes && report.ShowsUnexplainedSilence()) {
    cli::PrintNote(
        absl::StrCat("metaroce: no packet reached the program. If its peer is on another host: ",
                     kOnLoopbackAlone));
  }
  return wait_status;
}

}  // namespace

cli::Subcommand RunCommand() {
  const auto flags = std::make_shared<RunFlags>();
  const cli::FlagGroup options = {
      "Options",
      {cli::TextFlag("--report", "FILE", flags->report,
                     "Each device appends a JSON line here when it opens, and one with its "
                     "counters when it closes. By default, METAROCE_REPORT's file."),
       cli::SwitchFlag("--no-preload", flags->no_preload,
                       "Leave LD_PRELOAD alone, and set only LD_LIBRARY_PATH, which a program's "
                       "RPATH overrides.")}};
  return {.name = "run",
          .summary = "Run an unmodified verbs program: run -- PROGRAM",
          .footer = kRunFooter,
          .groups = {options, flags->device.Group("By default, loopback only.")},
          .program = &flags->program,
          .check = [flags] { return CheckRunFlags(*flags); },
          .run = [flags] { return EndAs(Supervise(*flags)); }};
}

}  // namespace metaroce::run
