// Which providers could be opened. None is, since DPDK would take hold of the NICs.

#ifndef METAROCE_TOOLS_DEVICES_PROVIDERS_H_
#define METAROCE_TOOLS_DEVICES_PROVIDERS_H_

#include <filesystem>
#include <string>
#include <vector>

#include "metaroce/config.h"

namespace metaroce::devices {

struct ProviderEntry {
  std::string name = {};
  bool available = true;
  // Where it is, or why it is not available.
  std::string detail = {};
};

std::vector<ProviderEntry> ListProviders(const Config& config);

struct RdmaPort {
  std::string device = {};
  std::string port = {};
  std::string state = {};
  std::string link_layer = {};
  std::string rate = {};
};

std::vector<RdmaPort> ListRdmaPorts(const std::filesystem::path& sysfs = "/sys/class/infiniband");

}  // namespace metaroce::devices

#endif  // METAROCE_TOOLS_DEVICES_PROVIDERS_H_
