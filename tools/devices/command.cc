#include "tools/devices/command.h"

#include <memory>

#include "base/text/text.h"
#include "lib/command/console.h"
#include "lib/command/device_flags.h"
#include "tools/devices/host.h"

namespace metaroce::devices {
namespace {

constexpr const char* kDevicesFooter = R"(Examples:
  metaroce devices                       which interfaces could be planes
  metaroce devices --planes eth0,eth1    what would limit these

It sends no packet and changes nothing. The exit status is 1 if a device would not open.)";

struct DevicesFlags {
  Config config = {};
  cli::DeviceFlags device = {};
  bool json = false;
};

int ShowDevices(const DevicesFlags& flags) {
  const absl::StatusOr<Host> host = Survey(flags.config);
  if (!host.ok()) return cli::Finish(host.status());
  cli::Print(flags.json ? JsonReport(*host) : TableReport(*host));
  return cli::Finish(Printable(host->status));
}

}  // namespace

cli::Subcommand DevicesCommand() {
  const auto flags = std::make_shared<DevicesFlags>();
  return {.name = "devices",
          .summary = "List providers, interfaces and planes, and what would limit speed",
          .footer = kDevicesFooter,
          .groups = {{"Options",
                      {cli::SwitchFlag("--json", flags->json,
                                       "Print one JSON object instead of the tables.")}},
                     flags->device.Group("By default, loopback only.")},
          .check = [flags] { return flags->device.ReadConfig(flags->config); },
          .run = [flags] { return ShowDevices(*flags); }};
}

}  // namespace metaroce::devices
