#include "tools/stat/command.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text/units.h"
#include "lib/command/console.h"
#include "tools/cli/options.h"
#include "tools/devices/text.h"
#include "tools/stat/client.h"
#include "tools/stat/prometheus.h"
#include "tools/stat/table.h"

namespace metaroce::stat_tool {
namespace {

using cli::Flag;
using cli::Takes;

constexpr const char* kStatExamples = R"(Examples:
  metaroce stat                      every process of yours that has a device
  metaroce stat 4242 -i 1            one, or else its descendants, each second
  metaroce stat 4242 --qp 0x1a2b     one queue pair, plane by plane
  metaroce stat --prometheus

docs/fabric.md describes the columns, the JSON and the metrics.)";

constexpr const char* kPlaneExamples = R"(Examples:
  metaroce drain 4242 eth1       before work on that link, and afterwards
  metaroce restore 4242 eth1

A process that has no device stands for its descendants. docs/fabric.md has more.)";

struct StatFlags {
  Flag pid, device, qp, interval, count;
  bool all = false;
  bool json = false;
  bool prometheus = false;
};

struct PlaneFlags {
  Flag pid, plane, device;
};

struct StatOptions {
  std::optional<pid_t> pid;
  std::optional<uint32_t> qp;
  Duration interval = std::chrono::seconds(1);
  uint64_t count = 1;
};

absl::StatusOr<pid_t> ReadPid(const std::string& text) {
  if (pid_t pid = 0; absl::SimpleAtoi(text, &pid) && pid > 0) return pid;
  return Takes("PID", "a process's number, which `metaroce stat` lists", text);
}

absl::StatusOr<Duration> ReadInterval(const std::string& text) {
  const absl::StatusOr<Duration> interval = ParseDuration(devices::WithSeconds(text));
  if (interval.ok() && *interval >= std::chrono::milliseconds(1) &&
      *interval <= std::chrono::hours(24)) {
    return *interval;
  }
  return Takes("--interval", "a time from 1ms to 24h, such as 2 (seconds) or 200ms", text);
}

absl::StatusOr<uint32_t> ReadQueuePair(const std::string& text) {
  uint32_t number = 0;
  const bool hex = text.find_first_of("xX") != std::string::npos;
  if (hex ? absl::SimpleHexAtoi(text, &number) : absl::SimpleAtoi(text, &number)) return number;
  return Takes("--qp", "a queue pair's number, such as 0x1a2b or 6699", text);
}

absl::StatusOr<StatOptions> ReadStatOptions(const StatFlags& flags) {
  if (flags.prometheus && (flags.json || flags.interval || flags.count)) {
    return absl::InvalidArgumentError(
        "--prometheus prints the totals once, and goes with none of --json, --interval and "
        "--count");
  }
  StatOptions options;
  if (flags.pid) {
    METAROCE_ASSIGN_OR_RETURN(options.pid, ReadPid(*flags.pid));
  }
  if (flags.qp) {
    METAROCE_ASSIGN_OR_RETURN(options.qp, ReadQueuePair(*flags.qp));
  }
  if (flags.interval) {
    METAROCE_ASSIGN_OR_RETURN(options.interval, ReadInterval(*flags.interval));
    options.count = UINT64_MAX;
  }
  if (flags.count && (!absl::SimpleAtoi(*flags.count, &options.count) || options.count == 0)) {
    return Takes("--count", "a whole number from 1", *flags.count);
  }
  return options;
}

// Leaves only the devices for which keep(device) is true. If that is none, `lack` is the problem.
template <typename Keep>
void Narrow(Survey& survey, Keep keep, const std::string& lack) {
  if (survey.targets.empty()) return;
  for (size_t i = survey.targets.size(); i-- > 0;) {
    if (keep(survey.devices[i])) continue;
    survey.devices.erase(i);
    survey.targets.erase(survey.targets.begin() + i);
  }
  if (survey.targets.empty()) survey.problems.push_back(absl::NotFoundError(lack));
}

void NarrowToDevice(Survey& survey, const Flag& name) {
  if (!name) return;
  std::vector<std::string> names;
  for (const Json& device : survey.devices) names.push_back(Text(device, "device"));
  Narrow(
      survey, [&](const Json& device) { return Text(device, "device") == *name; },
      absl::StrCat("there is no device \"", *name, "\"; choose from ", absl::StrJoin(names, ", ")));
}

Survey Look(const StatFlags& flags, const StatOptions& options) {
  Survey survey = AskAll(options.pid, "stat");
  if ((flags.device || flags.qp) && survey.targets.empty() && survey.problems.empty()) {
    survey.problems.push_back(absl::NotFoundError("no process of yours has a device"));
  }
  NarrowToDevice(survey, flags.device);
  if (!options.qp) return survey;
  const auto keep = [&](Json& device) {
    std::erase_if(device["qps"].get_ref<Json::array_t&>(),
                  [&](const Json& qp) { return Count(qp, "qp") != *options.qp; });
    return !device["qps"].empty();
  };
  Narrow(survey, keep, absl::StrFormat("there is no QP %#x; --all lists them", *options.qp));
  return survey;
}

// Prints each, and returns the exit status.
int Complain(const std::vector<absl::Status>& problems) {
  for (const absl::Status& problem : problems) cli::Finish(devices::Printable(problem));
  return problems.empty() ? cli::Finish(absl::OkStatus()) : 1;
}

std::string Render(const StatFlags& flags, const Survey& survey) {
  if (flags.prometheus) return PrometheusText(survey.devices);
  if (flags.json) return absl::StrCat("{\"devices\":", survey.devices.dump(), "}\n");
  if (survey.targets.empty() && survey.problems.empty()) {
    return "No process of yours has a device.\n";
  }
  return Tables(survey.devices, {.all_qps = flags.all, .planes_of_qps = flags.qp.has_value()});
}

int Stat(const StatFlags& flags) {
  const absl::StatusOr<StatOptions> options = ReadStatOptions(flags);
  if (!options.ok()) return cli::Refuse(options.status());
  const bool particular = flags.pid || flags.device || flags.qp;
  Survey survey = Look(flags, *options);
  int status = 0;
  for (uint64_t done = 0; done < options->count && std::ferror(stdout) == 0; ++done) {
    // A rate takes two looks.
    if (!flags.prometheus && (!survey.targets.empty() || done > 0)) {
      std::this_thread::sleep_for(options->interval);
      const Survey earlier = std::exchange(survey, Look(flags, *options));
      AddRates(earlier.devices, survey.devices);
    }
    if (particular && survey.targets.empty()) return Complain(survey.problems);
    cli::Print((done > 0 && !flags.json ? "\n" : "") + Render(flags, survey));
    status = Complain(survey.problems);
  }
  // One stopped process must not fail the scrape of all the others.
  return particular || std::ferror(stdout) != 0 ? status : 0;
}

bool IsPlane(const Json& plane, const std::string& word) {
  if (uint64_t number = 0; absl::SimpleAtoi(word, &number)) return number == Count(plane, "plane");
  const std::string address = Text(plane, "address");
  const std::string host = address.substr(0, address.rfind(':'));
  return word == Text(plane, "name") || word == address || word == host || "[" + word + "]" == host;
}

std::string PlaneInWords(const Json& plane) {
  const std::string name = Text(plane, "name");
  return absl::StrCat(Count(plane, "plane"), " (", name.empty() ? Text(plane, "address") : name,
                      ")");
}

void NarrowToPlane(Survey& survey, const std::string& word) {
  std::vector<std::string> choices;
  for (const Json& device : survey.devices) {
    for (const Json& plane : Part(device, "planes")) {
      const std::string choice = PlaneInWords(plane);
      if (std::ranges::find(choices, choice) == choices.end()) choices.push_back(choice);
    }
  }
  const auto keep = [&](Json& device) {
    std::erase_if(device["planes"].get_ref<Json::array_t&>(),
                  [&](const Json& plane) { return !IsPlane(plane, word); });
    return !device["planes"].empty();
  };
  Narrow(
      survey, keep,
      absl::StrCat("there is no plane \"", word, "\"; choose from ", absl::StrJoin(choices, ", ")));
}

// `verb` is the command, and also the request.
int ChangePlane(const std::string& verb, const char* done, const PlaneFlags& flags) {
  const std::string word(absl::StripAsciiWhitespace(flags.plane.value_or("")));
  if (!flags.pid || word.empty()) {
    return cli::Refuse(absl::InvalidArgumentError(
        absl::StrCat("name a process and a plane, as in: metaroce ", verb, " 4242 eth1")));
  }
  const absl::StatusOr<pid_t> pid = ReadPid(*flags.pid);
  if (!pid.ok()) return cli::Refuse(pid.status());
  Survey survey = AskAll(*pid, "planes");
  NarrowToDevice(survey, flags.device);
  NarrowToPlane(survey, word);
  for (size_t i = 0; i < survey.targets.size(); ++i) {
    const Json& device = survey.devices[i];
    for (const Json& plane : Part(device, "planes")) {
      const std::string what =
          absl::StrFormat("plane %s of device %s in process %d", PlaneInWords(plane),
                          Text(device, "device"), Count(device, "pid"));
      const absl::Status status =
          Ask(survey.targets[i], absl::StrCat(verb, " ", Count(plane, "plane"))).status();
      if (status.ok()) {
        cli::Print(devices::Printable(absl::StrCat(done, " ", what)) + ".\n");
      } else {
        survey.problems.push_back(absl::IsNotFound(status)
                                      ? absl::NotFoundError(absl::StrCat("cannot ", verb, " ", what,
                                                                         ": ", status.message()))
                                      : status);
      }
    }
  }
  return Complain(survey.problems);
}

cli::Argument DeviceArgument(Flag& flag) {
  return {"--device", "ADDRESS", &flag, "Only the device that stat names so"};
}

cli::Subcommand PlaneCommand(const char* verb, const char* done, const char* summary) {
  const auto flags = std::make_shared<PlaneFlags>();
  return {.name = verb,
          .summary = summary,
          .footer = kPlaneExamples,
          .arguments = {{"PID", "", &flags->pid, "The process"},
                        {"PLANE", "", &flags->plane, "Its number, name or address"},
                        DeviceArgument(flags->device)},
          .run = [=] { return ChangePlane(verb, done, *flags); }};
}

cli::Subcommand StatCommand() {
  const auto flags = std::make_shared<StatFlags>();
  return {.name = "stat",
          .summary = "Show the planes and queue pairs of running processes",
          .footer = kStatExamples,
          .arguments = {{"PID", "", &flags->pid, "The process; without it, all of yours"},
                        {"-i,--interval", "SECONDS", &flags->interval, "Report this often (1)"},
                        {"-n,--count", "N", &flags->count, "So many reports (1; with -i, no end)"},
                        {"-a,--all", "", &flags->all, "Every queue pair, not just 20 of a device"},
                        {"--qp", "N", &flags->qp, "Only this queue pair, plane by plane"},
                        DeviceArgument(flags->device),
                        {"--json", "", &flags->json, "Print one JSON object for each report"},
                        {"--prometheus", "", &flags->prometheus, "Print Prometheus text, once"}},
          .run = [flags] { return Stat(*flags); }};
}

}  // namespace
}  // namespace metaroce::stat_tool

namespace metaroce::cli {

std::vector<Subcommand> StatCommands() {
  return {
      stat_tool::StatCommand(),
      stat_tool::PlaneCommand("drain", "Drained", "Move a running process's traffic off a plane"),
      stat_tool::PlaneCommand("restore", "Restored", "Put a drained plane back in service")};
}

}  // namespace metaroce::cli
