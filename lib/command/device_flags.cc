#include "lib/command/device_flags.h"

#include "base/status.h"
#include "lib/config/controllers.h"
#include "lib/config/key_file.h"
#include "metaroce/settings.h"

namespace metaroce::cli {

FlagGroup DeviceFlags::Group(const char* about_planes) {
  const auto read_set = [this](const std::string& name, const std::string& text) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) return Takes(name, "NAME=VALUE, such as min_rto=500us", text);
    settings.emplace_back(text.substr(0, equals), text.substr(equals + 1));
    return absl::OkStatus();
  };
  // For a flag that has the name of a setting. It is read after --set, and so wins.
  const auto read_setting = [this](const std::string& name, const std::string& text) {
    settings.emplace_back(name.substr(2), text);
    return absl::OkStatus();
  };
  return {"The device",
          {TextFlag("--config", "FILE", file,
                    "A TOML file of settings, in place of METAROCE_CONFIG's. Flags win over "
                    "METAROCE_* variables, which win over the file."),
           {"--set", "NAME=VALUE", "Any setting, such as min_rto=500us. It may be repeated.",
            read_set, /*repeats=*/true},
           {"--provider", "NAME", "What carries the packets: udp (the default), dpdk or ibverbs.",
            read_setting},
           {"--planes", "LIST",
            absl::StrCat("Up to ", kMaxPlanes,
                         " interfaces, addresses or subnets between commas, in the same order on "
                         "each host, or a count of loopback planes. For dpdk, its ports. ",
                         about_planes),
            read_setting},
           {"--faults", "LIST",
            "Damage the packets that this end sends: the probabilities loss, reorder, duplicate "
            "and corrupt, a seed, and each plane to damage (all), as in "
            "loss=1%,reorder=0.1,seed=7,plane=2.",
            read_setting}}};
}

absl::Status DeviceFlags::ReadConfig(Config& config) const {
  METAROCE_ASSIGN_OR_RETURN(config, ConfigFromEnvironment(file));
  for (const auto& [name, value] : settings) {
    METAROCE_RETURN_IF_ERROR(ApplySetting(name, value, config));
  }
  METAROCE_RETURN_IF_ERROR(Validate(config));
  METAROCE_RETURN_IF_ERROR(KeepKeys(config));
  return CheckControllerNames(config);
}

}  // namespace metaroce::cli
