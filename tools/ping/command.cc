#include "tools/ping/command.h"

#include <memory>

#include "base/status.h"
#include "base/text/text.h"
#include "lib/command/console.h"
#include "lib/command/device_flags.h"
#include "tools/ping/echo_port.h"
#include "tools/ping/run.h"

namespace metaroce::ping {
namespace {

constexpr const char* kPingFooter = R"(Examples:
  metaroce ping --planes eth0,eth1                      on the server, and then
  metaroce ping 10.0.0.2,10.1.0.2 --planes eth0,eth1    on the client
  metaroce ping --local --planes 4 --faults loss=0.05,plane=2

The client names each plane that is dead, lossy, slow or has a small MTU, and both ends then exit
with 1. The client's count, timeout and thresholds apply.)";

struct PingFlags {
  Options options = {};
  cli::DeviceFlags device = {};
};

cli::FlagGroup OptionFlags(PingFlags& flags) {
  using cli::TextFlag, cli::ValueFlag;
  constexpr cli::Period kTimeouts = {{std::chrono::milliseconds(1), std::chrono::seconds(20)}};
  Plan& plan = flags.options.plan;
  return {"The test",
          {TextFlag("HOST", "", flags.options.ends.host,
                    "Addresses of the server, between commas, each tried for 2 s. Without any or "
                    "--local, be the server, for one client."),
           ValueFlag("-c,--count", "N", kinds::Count{1, kMaxCount}, plan.count,
                     "Probes for loss and RTT on each plane."),
           ValueFlag("-W,--timeout", "TIME", kTimeouts, plan.timeout,
                     "The longest wait for an answer."),
           ValueFlag("--max-loss", "RATIO", kinds::Real{0, 1}, plan.max_loss,
                     "The most loss that passes, as a ratio or a percentage."),
           ValueFlag("--min-share", "RATIO", kinds::Real{0, 1}, plan.min_share,
                     "The least share of a good plane's speed that passes. Give 0 where planes "
                     "differ by design.")}};
}

absl::Status CheckPingFlags(PingFlags& flags) {
  Options& options = flags.options;
  METAROCE_RETURN_IF_ERROR(options.ends.Check());
  const size_t hosts = SplitList(options.ends.host.value_or("")).size();
  if (options.ends.host && (hosts == 0 || hosts > kMaxPlanes + 1)) {
    return absl::InvalidArgumentError(absl::StrCat("HOST takes 1 to ", kMaxPlanes + 1,
                                                   " of the server's addresses, between commas"));
  }
  return flags.device.ReadConfig(options.config);
}

int PingPlanes(const Options& options) {
  if (!options.ends.server()) cli::ShowProgress("Measuring the planes");
  const Outcome outcome = Run(options);
  cli::Print(options.ends.json ? JsonReport(outcome) : TableReport(outcome));
  return cli::Finish(outcome.status);
}

}  // namespace

cli::Subcommand PingCommand() {
  const auto flags = std::make_shared<PingFlags>();
  return {.name = "ping",
          .summary = "Find a dead, lossy, slow or small-MTU plane between two hosts",
          .footer = kPingFooter,
          .groups = {OptionFlags(*flags), flags->options.ends.Group(),
                     flags->device.Group("By default, this end's address on the TCP connection.")},
          .check = [flags] { return CheckPingFlags(*flags); },
          .run = [flags] { return PingPlanes(flags->options); }};
}

}  // namespace metaroce::ping
