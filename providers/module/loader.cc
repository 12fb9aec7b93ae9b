#include "providers/module/loader.h"

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <system_error>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/process/errors.h"
#include "base/status.h"

namespace metaroce::internal {
namespace {

// Its address also tells which file this code is in.
constexpr char kInstalledFromBin[] = METAROCE_PRIVATE_FROM_BIN;

// Of the program or shared library that this code is linked into.
absl::StatusOr<std::filesystem::path> OwnDirectory() {
  Dl_info info;
  link_map* map = nullptr;
  const bool in_library =
      dladdr1(kInstalledFromBin, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) != 0 &&
      map->l_name[0] != '\0';
  std::error_code error;
  // A program's link still names its directory after an upgrade has replaced the file.
  const std::filesystem::path file = in_library
                                         ? std::filesystem::canonical(map->l_name, error)
                                         : std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot find metaroce's own directory");
  return file.parent_path();
}

// The library is never unloaded: what it links may have started threads.
absl::StatusOr<void*> LoadSymbol(const std::filesystem::path& library, const char* symbol) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* address = handle == nullptr ? nullptr : dlsym(handle, symbol);
  if (address != nullptr) return address;
  const char* reason = dlerror();
  return absl::NotFoundError(reason == nullptr ? symbol : reason);
}

// Never the working directory, unless `module_path` says so.
std::vector<std::string> SearchPath(const Config& config) {
  std::vector<std::string> path = absl::StrSplit(config.module_path, ':', absl::SkipEmpty());
  if (const auto own = OwnDirectory(); own.ok()) path.insert(path.end(), {*own, *own / "metaroce"});
  if (const auto directory = PrivateDirectory(); directory.ok()) path.push_back(*directory);
  return path;
}

absl::StatusOr<LoadedModule> LoadModuleFile(const std::string& file) {
  const absl::StatusOr<void*> symbol = LoadSymbol(file, "metaroce_provider_module");
  if (!symbol.ok()) {
    // dlopen() leaves no errno.
    if (absl::EndsWith(symbol.status().message(), std::strerror(EMFILE))) {
      return ErrnoStatus(EMFILE, "cannot load " + file);
    }
    return absl::FailedPreconditionError(
        absl::StrCat("cannot load ", file, ": ", symbol.status().message(),
                     "; install what is missing, or build it again"));
  }
  const auto* module = static_cast<const ProviderModule*>(*symbol);
  if (std::strcmp(module->release, METAROCE_RELEASE) != 0) {
    return absl::FailedPreconditionError(
        absl::StrCat(file, " is of release ", module->release,
                     ", and this program needs the one of " METAROCE_RELEASE));
  }
  return LoadedModule{file, module};
}

}  // namespace

absl::StatusOr<LoadedModule> LoadModule(const KnownModule& known, const Config& config) {
  const std::string name = absl::StrCat("libmetaroce-", known.name, ".so");
  const std::vector<std::string> path = SearchPath(config);
  for (const std::string& directory : path) {
    const std::string file = absl::StrCat(directory, "/", name);
    if (std::error_code error; std::filesystem::exists(file, error)) return LoadModuleFile(file);
  }
  return absl::NotFoundError(absl::StrCat("the provider '", known.name, "' needs ", name,
                                          ", which is in none of ", absl::StrJoin(path, ", "), "; ",
                                          known.remedy, ", or name its directory in module_path"));
}

absl::StatusOr<std::filesystem::path> PrivateDirectory() {
  METAROCE_ASSIGN_OR_RETURN(const std::filesystem::path own, OwnDirectory());
  std::filesystem::path installed = (own / kInstalledFromBin).lexically_normal();
  if (std::error_code error; std::filesystem::exists(installed, error)) return installed;
  return own.parent_path() / "lib" / "metaroce";
}

absl::StatusOr<void*> LoadPrivateSymbol(std::string_view library, const char* symbol) {
  METAROCE_ASSIGN_OR_RETURN(const std::filesystem::path directory, PrivateDirectory());
  return LoadSymbol(directory / library, symbol);
}

}  // namespace metaroce::internal
