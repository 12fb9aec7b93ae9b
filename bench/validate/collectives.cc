#include "bench/validate/collectives.h"

#include <dlfcn.h>

#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace metaroce::validate {

absl::StatusOr<decltype(&metaroce_open_collectives)> LoadCollectives() {
  std::error_code error;
  const std::filesystem::path command = std::filesystem::canonical("/proc/self/exe", error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot find this command's directory");
  const auto file = command.parent_path().parent_path() / "lib/metaroce/libmetaroce-collectives.so";
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* symbol = library == nullptr ? nullptr : dlsym(library, "metaroce_open_collectives");
  if (symbol == nullptr) {
    return absl::NotFoundError(absl::StrCat(
        dlerror(), "; for collectives install libgloo-dev and build again, or give --tests p2p"));
  }
  return reinterpret_cast<decltype(&metaroce_open_collectives)>(symbol);
}

}  // namespace metaroce::validate
