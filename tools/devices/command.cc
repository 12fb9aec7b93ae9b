#include "tools/devices/command.h"

#include <memory>

#include "lib/command/console.h"
#include "tools/cli/options.h"
#include "tools/devices/host.h"
#include "tools/devices/report.h"
#include "tools/devices/text.h"

namespace metaroce::cli {
namespace {

constexpr const char* kDevicesExamples = R"(Examples:
  metaroce devices                       which interfaces could be planes
  metaroce devices --planes eth0,eth1    what would limit these

It sends no packet and changes nothing. docs/fabric.md has more.)";

struct DevicesFlags {
  bool json = false;
  DeviceFlags device = {};
};

int ShowDevices(const DevicesFlags& flags) {
  const absl::StatusOr<Config> config = ReadConfig(flags.device);
  if (!config.ok()) return Refuse(config.status());
  const absl::StatusOr<devices::Host> host = devices::Survey(*config);
  if (!host.ok()) return Finish(host.status());
  Print(flags.json ? devices::JsonReport(*host) : devices::TableReport(*host));
  return Finish(devices::Printable(host->status));
}

}  // namespace

std::vector<Subcommand> DevicesCommands() {
  const auto flags = std::make_shared<DevicesFlags>();
  return {
      {.name = "devices",
       .summary = "List providers, interfaces and planes, and what would limit speed",
       .footer = kDevicesExamples,
       .arguments = {{"--json", "", &flags->json, "Print one JSON object instead of the tables"}},
       .device = &flags->device,
       .run = [flags] { return ShowDevices(*flags); }}};
}

}  // namespace metaroce::cli
