#include "lib/api/open_provider.h"

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "providers/module/module.h"
#include "providers/udp/udp_provider.h"

namespace metaroce::internal {
namespace {

struct KnownModule {
  const char* name;
  const char* package;  // What its build needs, by Debian's name.
};

constexpr KnownModule kModules[] = {{"dpdk", "libdpdk-dev"}, {"ibverbs", "libibverbs-dev"}};

// The directory of the program or shared library that this code is linked into.
std::filesystem::path OwnDirectory() {
  Dl_info info;
  link_map* map = nullptr;
  const bool in_library =
      dladdr1(kModules, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) != 0 &&
      map->l_name[0] != '\0';
  std::error_code error;
  return std::filesystem::canonical(in_library ? map->l_name : "/proc/self/exe", error)
      .parent_path();
}

// Never the working directory, unless `module_path` says so.
std::vector<std::string> SearchPath(const Config& config) {
  std::vector<std::string> path = absl::StrSplit(config.module_path, ':', absl::SkipEmpty());
  if (const std::filesystem::path own = OwnDirectory(); !own.empty()) {
    path.insert(path.end(), {own, own / "metaroce", own.parent_path() / "lib" / "metaroce"});
  }
  return path;
}

// A module is never unloaded: what it links may have started threads.
absl::StatusOr<const ProviderModule*> Load(const std::string& file) {
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* symbol = library == nullptr ? nullptr : dlsym(library, "metaroce_provider_module");
  if (symbol == nullptr) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "cannot load %s: %s; install what is missing, or build it again", file, dlerror()));
  }
  const auto* module = static_cast<const ProviderModule*>(symbol);
  if (std::strcmp(module->release, METAROCE_RELEASE) != 0) {
    return absl::FailedPreconditionError(
        absl::StrFormat("%s is of release %s, and this program needs the one of %s", file,
                        module->release, METAROCE_RELEASE));
  }
  return module;
}

absl::StatusOr<std::unique_ptr<Provider>> OpenModule(const KnownModule& known,
                                                     const Config& config) {
  const std::string name = absl::StrCat("libmetaroce-", known.name, ".so");
  const std::vector<std::string> path = SearchPath(config);
  for (const std::string& directory : path) {
    const std::string file = absl::StrCat(directory, "/", name);
    if (std::error_code error; !std::filesystem::exists(file, error)) continue;
    METAROCE_ASSIGN_OR_RETURN(const ProviderModule* module, Load(file));
    return module->open(config);
  }
  return absl::NotFoundError(absl::StrFormat(
      "the provider '%s' needs %s, which is in none of %s; install %s and build again, or name its "
      "directory in module_path",
      known.name, name, absl::StrJoin(path, ", "), known.package));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Provider>> OpenProvider(const Config& config) {
  if (config.encapsulation != Encapsulation::kUdp && config.provider != "dpdk") {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the provider '%s' has no encapsulation but udp; choose the provider 'dpdk'",
        config.provider));
  }
  if (config.provider == "udp") return OpenUdpProvider(config);
  for (const KnownModule& known : kModules) {
    if (config.provider == known.name) return OpenModule(known, config);
  }
  return absl::InvalidArgumentError(
      absl::StrFormat("there is no provider '%s' to open by name; use 'udp', 'dpdk' or 'ibverbs'%s",
                      config.provider,
                      config.provider == "sim" ? ", or SimNetwork::AddDevice() in a program" : ""));
}

}  // namespace metaroce::internal
