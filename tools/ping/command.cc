#include "tools/ping/command.h"

#include <memory>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "lib/config/kinds.h"
#include "base/text/text.h"
#include "lib/command/console.h"
#include "tools/cli/options.h"
#include "tools/devices/text.h"
#include "tools/ping/echo_port.h"
#include "tools/ping/report.h"
#include "tools/ping/run.h"

namespace metaroce::cli {
namespace {

constexpr const char* kPingExamples = R"(Examples:
  metaroce ping --planes eth0,eth1                      on the server, and then
  metaroce ping 10.0.0.2,10.1.0.2 --planes eth0,eth1    on the client
  metaroce ping --local --planes 4 --faults loss=0.05,plane=2

The client names each plane that is dead, lossy, slow or has a small MTU, and both
ends then exit with 1. docs/fabric.md has more.)";

struct PingFlags {
  Flag host = {};
  Flag count = {};
  Flag timeout = {};
  Flag max_loss = {};
  Flag min_share = {};
  Flag port = {};
  Flag bind = {};
  bool local = false;
  bool json = false;
  DeviceFlags device = {};
};

// Leaves `out` alone if the flag is absent.
template <typename Kind, typename T>
absl::Status ReadAs(const char* name, const Flag& flag, const Kind& kind, T& out) {
  if (!flag) return absl::OkStatus();
  const auto value = kinds::Read(kind, *flag);
  if (!value.ok()) {
    const auto hint = value.status().message();
    return absl::InvalidArgumentError(absl::StrCat(name, " takes ", kind.Accepts(), ", not ",
                                                   Quote(*flag), hint.empty() ? "" : "; ", hint));
  }
  out = static_cast<T>(*value);
  return absl::OkStatus();
}

absl::Status ReadPlan(const PingFlags& flags, ping::Plan& plan) {
  const Flag timeout = flags.timeout ? Flag(devices::WithSeconds(*flags.timeout)) : Flag();
  const kinds::Interval timeouts = {std::chrono::milliseconds(1), std::chrono::seconds(20)};
  METAROCE_RETURN_IF_ERROR(ReadAs("--timeout", timeout, timeouts, plan.timeout));
  METAROCE_RETURN_IF_ERROR(
      ReadAs("--count", flags.count, kinds::Count{1, ping::kMaxCount}, plan.count));
  METAROCE_RETURN_IF_ERROR(ReadAs("--max-loss", flags.max_loss, kinds::Real{0, 1}, plan.max_loss));
  return ReadAs("--min-share", flags.min_share, kinds::Real{0, 1}, plan.min_share);
}

absl::StatusOr<ping::Options> ReadPingOptions(const PingFlags& flags) {
  ping::Options options;
  options.local = flags.local;
  if (flags.host) {
    if (flags.local) return absl::InvalidArgumentError("give HOST or --local, not both");
    for (const auto host : absl::StrSplit(*flags.host, ',', absl::SkipWhitespace())) {
      options.hosts.emplace_back(absl::StripAsciiWhitespace(host));
    }
    if (options.hosts.empty() || options.hosts.size() > kMaxPlanes + 1) {
      return absl::InvalidArgumentError(absl::StrCat("HOST takes 1 to ", kMaxPlanes + 1,
                                                     " of the server's addresses, between commas"));
    }
  }
  if (flags.bind && !options.server()) {
    return absl::InvalidArgumentError("--bind is for a server, which has no HOST and no --local");
  }
  options.bind = flags.bind.value_or(options.bind);
  const kinds::Count ports = {flags.host ? 1U : 0U, UINT16_MAX};
  METAROCE_RETURN_IF_ERROR(ReadAs("--port", flags.port, ports, options.port));
  METAROCE_RETURN_IF_ERROR(ReadPlan(flags, options.plan));
  METAROCE_ASSIGN_OR_RETURN(options.config, ReadConfig(flags.device));
  return options;
}

int PingPlanes(const PingFlags& flags) {
  const absl::StatusOr<ping::Options> options = ReadPingOptions(flags);
  if (!options.ok()) return Refuse(options.status());
  if (!options->server()) ShowProgress("Measuring the planes");
  const ping::Outcome outcome = ping::Run(*options, [&](uint16_t port) {
    const std::string line = absl::StrCat("Waiting for a client on port ", port);
    if (!flags.json) {
      Print(line + "\n");
    } else if (options->port == 0) {
      PrintNote(line);
    }
  });
  Print(flags.json ? ping::JsonReport(outcome) : ping::TableReport(outcome));
  return Finish(outcome.status);
}

}  // namespace

std::vector<Subcommand> PingCommands() {
  const auto flags = std::make_shared<PingFlags>();
  return {{.name = "ping",
           .summary = "Find a dead, lossy, slow or small-MTU plane between two hosts",
           .footer = kPingExamples,
           .arguments =
               {{"HOST", "", &flags->host,
                 "Addresses of the server, between commas; without any, be the server"},
                {"-c,--count", "N", &flags->count, "Probes for loss and RTT on each plane (1000)"},
                {"-W,--timeout", "SECONDS", &flags->timeout, "The longest wait for an answer (1)"},
                {"--max-loss", "RATIO", &flags->max_loss, "More than this is lossy (0.001)"},
                {"--min-share", "RATIO", &flags->min_share,
                 "Less of a good plane's speed is slow (0.5)"},
                {"--local", "", &flags->local, "Start both ends here, as two processes"},
                {"-p,--port", "PORT", &flags->port,
                 "The server's TCP port; 0 takes a free one (18517)"},
                {"--bind", "ADDRESS", &flags->bind, "Where the server listens (every address)"},
                {"--json", "", &flags->json, "Print one JSON object instead of the table"}},
           .device = &flags->device,
           .run = [flags] { return PingPlanes(*flags); }}};
}

}  // namespace metaroce::cli
