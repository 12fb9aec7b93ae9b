// `metaroce run`: a program, with the drop-in libraries in place of rdma-core's.

#include "tools/run/command.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>
#include <system_error>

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
#include "tools/run/mpi_variables.h"
#include "tools/run/scratch.h"
#include "tools/run/supervisor.h"
#include "tools/run/verdict.h"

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
  bool require_traffic = false;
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
  if (!config.psp_key_file.empty() && !config.psp_key_file.starts_with("~/")) {
    flags.variables.emplace_back("METAROCE_PSP_KEY_FILE", ReadPath(config.psp_key_file, ""));
  }
  return absl::OkStatus();
}

void Export(const NamedValues& variables) {
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
}

absl::Status ExportDropIns(const RunFlags& flags, Scratch& scratch) {
  METAROCE_ASSIGN_OR_RETURN(fs::path directory, FindDropIns());
  if (const absl::Status made = scratch.Make(directory / kDescriber); !made.ok()) {
    if (flags.require_traffic || !LoaderTakes(directory) || !scratch.path().empty()) return made;
    // A read-only container must still run the program.
    if (Logs(LogLevel::kError)) {
      cli::PrintNote(absl::StrCat("metaroce: warning: ", made.message(),
                                  ", so /sys and /dev will not show metaroce0."));
    }
  }
  if (!LoaderTakes(directory)) {
    const fs::path link = scratch.path() / "lib";
    std::error_code error;
    fs::create_directory_symlink(directory, link, error);
    if (error) return absl::ErrnoToStatus(error.value(), "cannot make " + link.string());
    directory = link;
  }
  Export(LoaderVariables(directory, !flags.no_preload));
  Export({{sysfs::kRunVariable, scratch.path()}});
  return absl::OkStatus();
}

void ExportMpiVariables(bool warn) {
  const MpiVariables variables = ChooseMpiVariables();
  Export(variables.missing);
  if (!warn) return;
  for (const std::string& bypass : variables.bypasses) {
    cli::PrintNote(absl::StrCat("metaroce: warning: with ", bypass,
                                ", traffic may not go over MetaRoCE; unset it to be sure."));
  }
}

absl::Status ExportReport(const std::string& path, UniqueFd& report) {
  if (path.empty()) return absl::OkStatus();
  Export({{"METAROCE_REPORT", path}});
  report =
      UniqueFd(open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666));
  return report.valid() ? absl::OkStatus()
                        : absl::ErrnoToStatus(errno, "cannot write the report " + path);
}

// Says if nothing went over MetaRoCE. Returns the status to end with, in the form of waitpid()'s.
int Conclude(const RunFlags& flags, const Verdict& verdict, int wait_status) {
  const bool unused = !verdict.no_traffic.empty();
  if (unused && flags.require_traffic && wait_status == 0) {
    return W_EXITCODE(cli::Finish(absl::FailedPreconditionError(verdict.no_traffic)), 0);
  }
  if (!Logs(LogLevel::kError) || verdict.peer_absent) return wait_status;
  // If only this end lacks planes, the other fails first, and all that this one sees is that it
  // left.
  const bool failed = WIFEXITED(wait_status) && WEXITSTATUS(wait_status) != 0;
  if (failed && flags.lacks_planes && verdict.silent && !verdict.only_asked) {
    cli::PrintNote(
        absl::StrCat("metaroce: no packet reached the program. If its peer is on another host: ",
                     kOnLoopbackAlone));
  } else if (unused && !verdict.only_asked) {
    cli::PrintNote("metaroce: warning: " + verdict.no_traffic);
  }
  return wait_status;
}

// Returns a status in the form of waitpid()'s.
int Supervise(const RunFlags& flags) {
  ReadLogLevel();
  const std::string outer(sysfs::RunDirectory::FromEnvironment().root());
  Supervisor supervisor;
  Scratch scratch;
  // It stays open, or the reader of a pipe would see its end before the first device opens.
  UniqueFd report;
  Export(flags.variables);
  absl::Status status = ExportDropIns(flags, scratch);
  if (status.ok()) status = ExportReport(flags.report, report);
  if (!status.ok()) return W_EXITCODE(cli::Finish(status), 0);
  ExportMpiVariables(Logs(LogLevel::kError));

  status = supervisor.Start(flags.program);
  if (!status.ok()) {
    cli::Finish(status);
    return W_EXITCODE(absl::IsNotFound(status) ? kNoSuchProgram : kCannotExecute, 0);
  }
  const sysfs::RunDirectory run(scratch.path().native());
  // The target of writes makes no call that would show its traffic before a signal ends it.
  const int wait_status = supervisor.Wait([&](int signal) {
    if ((signal == SIGTERM || signal == SIGINT) && !run.Has(sysfs::Mark::kData)) {
      run.Ask(sysfs::Request::kCount);
    }
  });
  if (scratch.path().empty()) return wait_status;
  const Verdict verdict = Judge(run);
  PassOnMarks(run, sysfs::RunDirectory(outer));
  return Conclude(flags, verdict, wait_status);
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
                       "RPATH overrides. /sys and /dev then do not show the device."),
       cli::SwitchFlag("--require-traffic", flags->require_traffic,
                       "Exit with 1 if the program succeeds, but none of its processes sent or "
                       "received data over MetaRoCE.")}};
  return {.name = "run",
          .summary = "Run an unmodified verbs program: run -- PROGRAM",
          .footer = kRunFooter,
          .groups = {options, flags->device.Group("By default, loopback only.")},
          .program = &flags->program,
          .check = [flags] { return CheckRunFlags(*flags); },
          .run = [flags] { return EndAs(Supervise(*flags)); }};
}

}  // namespace metaroce::run
