// Finds and loads the libraries that come with a release, wherever its tree has been moved.
#ifndef METAROCE_PROVIDERS_MODULE_LOADER_H_
#define METAROCE_PROVIDERS_MODULE_LOADER_H_

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "metaroce/config.h"
#include "providers/module/module.h"

namespace metaroce::internal {

struct KnownModule {
  const char* name;    // Of the provider.
  const char* remedy;  // What to tell a user who lacks it.
};

inline constexpr KnownModule kDpdkModule = {
    "dpdk", "install the package metaroce-dpdk, or install libdpdk-dev and do ./run build"};
inline constexpr KnownModule kKnownModules[] = {
    kDpdkModule, {"ibverbs", "do ./run build, which makes it if you have libibverbs-dev"}};

struct LoadedModule {
  std::string file;
  const ProviderModule* module = nullptr;
};

// Looks in `module_path`, and then around the program or library that this code is linked into.
// Gives NotFound only if there is no such file. Loading starts nothing.
absl::StatusOr<LoadedModule> LoadModule(const KnownModule& known, const Config& config);

// Where a program in bin/ has its modules and drop-ins: LIBDIR/metaroce in an installed tree, or
// else lib/metaroce, as in a build.
absl::StatusOr<std::filesystem::path> PrivateDirectory();

// Loads a library in that directory.
absl::StatusOr<void*> LoadPrivateSymbol(std::string_view library, const char* symbol);

}  // namespace metaroce::internal

#endif  // METAROCE_PROVIDERS_MODULE_LOADER_H_
