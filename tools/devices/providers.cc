#include "tools/devices/providers.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "providers/module/module.h"

namespace metaroce::devices {
namespace {

namespace fs = std::filesystem;

// Where a device looks for a module.
std::vector<std::string> ModuleDirectories(const Config& config) {
  std::vector<std::string> path = absl::StrSplit(config.module_path, ':', absl::SkipEmpty());
  std::error_code error;
  if (const fs::path own = fs::canonical("/proc/self/exe", error).parent_path(); !own.empty()) {
    path.insert(path.end(), {own, own / "metaroce", own.parent_path() / "lib" / "metaroce"});
  }
  return path;
}

// Loading shows whether what the module links is installed. It starts nothing.
ProviderEntry FindModule(const char* name, const char* package, const Config& config) {
  for (const std::string& directory : ModuleDirectories(config)) {
    const std::string file = absl::StrCat(directory, "/libmetaroce-", name, ".so");
    if (std::error_code error; !fs::exists(file, error)) continue;
    void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    const void* symbol = library == nullptr ? nullptr : dlsym(library, "metaroce_provider_module");
    if (symbol == nullptr) return {name, false, absl::StrCat("cannot load it: ", dlerror())};
    const char* release = static_cast<const ProviderModule*>(symbol)->release;
    if (std::strcmp(release, METAROCE_RELEASE) == 0) return {name, true, file};
    return {name, false, absl::StrCat(file, " is of release ", release, ", not " METAROCE_RELEASE)};
  }
  return {name, false, absl::StrCat("no module; install ", package, " and build again")};
}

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
  return {{"udp", true, "built in"},
          FindModule("dpdk", "libdpdk-dev", config),
          FindModule("ibverbs", "libibverbs-dev", config)};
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
