#include "tools/devices/providers.h"

#include <algorithm>
#include <fstream>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "providers/module/loader.h"

namespace metaroce::devices {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> SortedEntries(const fs::path& directory) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator each(directory, error), end; each != end; each.increment(error)) {
    entries.push_back(each->path());
  }
  std::sort(entries.begin(), entries.end());
  return entries;
}

std::string FirstLine(const fs::path& file) {
  std::ifstream stream(file);
  std::string line;
  std::getline(stream, line);
  return line;
}

}  // namespace

std::vector<ProviderEntry> ListProviders(const Config& config) {
  std::vector<ProviderEntry> providers = {{"udp", true, "built in"}};
  for (const internal::KnownModule& known : internal::kKnownModules) {
    const absl::StatusOr<internal::LoadedModule> loaded = internal::LoadModule(known, config);
    std::string detail = loaded.ok() ? loaded->file : std::string(loaded.status().message());
    if (absl::IsNotFound(loaded.status())) detail = absl::StrCat("no module; ", known.remedy);
    providers.push_back({known.name, loaded.ok(), detail});
  }
  return providers;
}

std::vector<RdmaPort> ListRdmaPorts(const fs::path& sysfs) {
  std::vector<RdmaPort> ports;
  for (const fs::path& device : SortedEntries(sysfs)) {
    for (const fs::path& port : SortedEntries(device / "ports")) {
      const std::string state = FirstLine(port / "state");  // "4: ACTIVE"
      ports.push_back({.device = device.filename(),
                       .port = port.filename(),
                       .state = absl::AsciiStrToLower(state.substr(state.find(' ') + 1)),
                       .link_layer = FirstLine(port / "link_layer"),
                       .rate = FirstLine(port / "rate")});
    }
  }
  return ports;
}

}  // namespace metaroce::devices
