// The flags of every command that opens a device.

#ifndef METAROCE_LIB_COMMAND_DEVICE_FLAGS_H_
#define METAROCE_LIB_COMMAND_DEVICE_FLAGS_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "lib/command/subcommand.h"
#include "metaroce/config.h"

namespace metaroce::cli {

using NamedValues = std::vector<std::pair<std::string, std::string>>;

struct DeviceFlags {
  // `about_planes` ends the help of --planes, and says what happens without it.
  FlagGroup Group(const char* about_planes);

  // Flags win over the METAROCE_* variables, which win over the settings file.
  absl::Status ReadConfig(Config& config) const;

  std::string file = {};
  NamedValues settings = {};  // In the order in which they apply.
};

}  // namespace metaroce::cli

#endif  // METAROCE_LIB_COMMAND_DEVICE_FLAGS_H_
