#include "tools/stat/command.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <thread>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text/text.h"
#include "lib/command/console.h"
#include "tools/stat/client.h"
#include "tools/stat/sample.h"

namespace metaroce::stat_tool {
namespace {

constexpr const char* kStatFooter = R"(Examples:
  metaroce stat                      every process of yours that has a device
  metaroce stat 4242 -i 1            one, or else its descendants, each second
  metaroce stat 4242 --qp 0x1a2b     one queue pair, plane by plane
  metaroce stat --prometheus

The exit status is 1 if what was named is missing or does not answer, and 2 for a wrong flag.)";

constexpr const char* kPlaneFooter = R"(Examples:
  metaroce drain 4242 eth1       before work on that link, and afterwards
  metaroce restore 4242 eth1

It applies to each device of the process that has the plane, until that device closes.)";

struct StatFlags {
  std::optional<pid_t> pid = {};
  std::optional<std::string> device = {};
  std::optional<uint32_t> qp = {};
  std::optional<Duration> interval = {};
  std::optional<uint64_t> count = {};
  bool all = false;
  bool json = false;
  bool prometheus = false;
};

struct PlaneFlags {
  std::optional<pid_t> pid = {};
  std::optional<std::string> device = {};
  std::string plane = {};
};

cli::Flag PidFlag(std::optional<pid_t>& pid, const char* help) {
  return {"PID", "", help, [&pid](const std::string& name, const std::string& text) {
            if (absl::SimpleAtoi(text, &pid.emplace()) && *pid > 0) return absl::OkStatus();
            return cli::Takes(name, "a process's number, which `metaroce stat` lists", text);
          }};
}

cli::Flag QueuePairFlag(std::optional<uint32_t>& qp) {
  const auto read = [&qp](const std::string& name, const std::string& text) {
    const bool hex = text.find_first_of("xX") != std::string::npos;
    if (hex ? absl::SimpleHexAtoi(text, &qp.emplace()) : absl::SimpleAtoi(text, &qp.emplace())) {
      return absl::OkStatus();
    }
    return cli::Takes(name, "a queue pair's number, such as 0x1a2b or 6699", text);
  };
  return {"--qp", "N", "Only this queue pair, such as 0x1a2b, with a row for each of its planes.",
          read};
}

cli::Flag DeviceFlag(std::optional<std::string>& device) {
  return cli::TextFlag("--device", "ADDRESS", device,
                       "Only the device that has this name in the headings of stat.");
}

// Leaves only the devices for which keep(device) is true. If that is none, `if_none` is the
// problem.
template <typename Keep>
void Narrow(Survey& survey, Keep keep, const std::string& if_none) {
  if (survey.targets.empty()) return;
  for (size_t i = survey.targets.size(); i-- > 0;) {
    if (keep(survey.devices[i])) continue;
    survey.devices.erase(i);
    survey.targets.erase(survey.targets.begin() + i);
  }
  if (survey.targets.empty()) survey.problems.push_back(absl::NotFoundError(if_none));
}

void NarrowToDevice(Survey& survey, const std::optional<std::string>& name) {
  if (!name) return;
  std::vector<std::string> names;
  for (const Json& device : survey.devices) names.push_back(Text(device, "device"));
  Narrow(
      survey, [&](const Json& device) { return Text(device, "device") == *name; },
      absl::StrCat("there is no device \"", *name, "\"; choose from ", absl::StrJoin(names, ", ")));
}

Survey TakeSamples(const StatFlags& flags) {
  Survey survey = AskAll(flags.pid, "stat");
  if ((flags.device || flags.qp) && survey.targets.empty() && survey.problems.empty()) {
    survey.problems.push_back(absl::NotFoundError("no process of yours has a device"));
  }
  NarrowToDevice(survey, flags.device);
  if (!flags.qp) return survey;
  const auto keep = [&](Json& device) {
    std::erase_if(device["qps"].get_ref<Json::array_t&>(),
                  [&](const Json& qp) { return Count(qp, "qp") != *flags.qp; });
    return !device["qps"].empty();
  };
  Narrow(survey, keep, absl::StrFormat("there is no QP %#x; --all lists them", *flags.qp));
  return survey;
}

// Prints each, and returns the exit status.
int ReportProblems(const std::vector<absl::Status>& problems) {
  for (const absl::Status& problem : problems) cli::Finish(Printable(problem));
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
  const bool particular = flags.pid || flags.device || flags.qp;
  Survey survey = TakeSamples(flags);
  const uint64_t count = flags.count.value_or(flags.interval ? UINT64_MAX : 1);
  int status = 0;
  for (uint64_t done = 0; done < count && std::ferror(stdout) == 0; ++done) {
    // A rate takes two samples, and so does the state of a plane that the first has had pinged.
    if (!survey.targets.empty() || done > 0) {
      std::this_thread::sleep_for(flags.interval.value_or(
          flags.prometheus ? Duration(std::chrono::milliseconds(250)) : std::chrono::seconds(1)));
      const Survey earlier = std::exchange(survey, TakeSamples(flags));
      if (!flags.prometheus) AddRates(earlier.devices, survey.devices);
    }
    if (particular && survey.targets.empty()) return ReportProblems(survey.problems);
    cli::Print((done > 0 && !flags.json ? "\n" : "") + Render(flags, survey));
    status = ReportProblems(survey.problems);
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
  Survey survey = AskAll(flags.pid, "planes");
  NarrowToDevice(survey, flags.device);
  NarrowToPlane(survey, std::string(Trim(flags.plane)));
  for (size_t i = 0; i < survey.targets.size(); ++i) {
    const Json& device = survey.devices[i];
    for (const Json& plane : Part(device, "planes")) {
      const std::string what =
          absl::StrFormat("plane %s of device %s in process %d", PlaneInWords(plane),
                          Text(device, "device"), Count(device, "pid"));
      const absl::Status status =
          Ask(survey.targets[i], absl::StrCat(verb, " ", Count(plane, "plane"))).status();
      if (status.ok()) {
        cli::Print(Printable(absl::StrCat(done, " ", what)) + ".\n");
      } else {
        survey.problems.push_back(absl::IsNotFound(status)
                                      ? absl::NotFoundError(absl::StrCat("cannot ", verb, " ", what,
                                                                         ": ", status.message()))
                                      : status);
      }
    }
  }
  return ReportProblems(survey.problems);
}

cli::Subcommand PlaneCommand(const char* verb, const char* done, const char* summary) {
  const auto flags = std::make_shared<PlaneFlags>();
  const auto check = [=] {
    return cli::Require(
        flags->pid && !Trim(flags->plane).empty(),
        absl::StrCat("name a process and a plane, as in: metaroce ", verb, " 4242 eth1"));
  };
  const cli::FlagGroup options = {
      "Options",
      {PidFlag(flags->pid, "The process, or if it has no device, its descendants."),
       cli::TextFlag("PLANE", "", flags->plane,
                     "Its number, its address, or its name in the setting planes."),
       DeviceFlag(flags->device)}};
  return {.name = verb,
          .summary = summary,
          .footer = kPlaneFooter,
          .groups = {options},
          .check = check,
          .run = [=] { return ChangePlane(verb, done, *flags); }};
}

}  // namespace

cli::Subcommand StatCommand() {
  using cli::SwitchFlag, cli::ValueFlag;
  constexpr cli::Period kIntervals = {{std::chrono::milliseconds(1), std::chrono::hours(24)}};
  const auto flags = std::make_shared<StatFlags>();
  const auto check = [flags] {
    return cli::Require(!flags->prometheus || !(flags->json || flags->interval || flags->count),
                        "--prometheus prints the totals once, and goes with none of --json, "
                        "--interval and --count");
  };
  const cli::FlagGroup options = {
      "Options",
      {PidFlag(flags->pid,
               "The process, or if it has no device, its descendants. By default, all of yours."),
       ValueFlag("-i,--interval", "TIME", kIntervals, flags->interval,
                 "Report this often, without end. By default there is one report, after a second."),
       ValueFlag("-n,--count", "N", kinds::Count{1, UINT64_MAX}, flags->count,
                 "Stop after this many reports."),
       SwitchFlag("-a,--all", flags->all,
                  "Every queue pair. Otherwise a device shows 20: those in trouble, and then the "
                  "busiest."),
       QueuePairFlag(flags->qp), DeviceFlag(flags->device),
       SwitchFlag("--json", flags->json, "Print one JSON object for each report."),
       SwitchFlag("--prometheus", flags->prometheus,
                  "Print the totals once, as Prometheus text.")}};
  return {.name = "stat",
          .summary = "Show the planes and queue pairs of running processes",
          .footer = kStatFooter,
          .groups = {options},
          .check = check,
          .run = [flags] { return Stat(*flags); }};
}

cli::Subcommand DrainCommand() {
  return PlaneCommand("drain", "Drained", "Move a running process's traffic off a plane");
}

cli::Subcommand RestoreCommand() {
  return PlaneCommand("restore", "Restored", "Put a drained plane back in service");
}

}  // namespace metaroce::stat_tool
