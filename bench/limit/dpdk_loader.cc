#include <dlfcn.h>

#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "bench/limit/dpdk_limit.h"

namespace metaroce::bench {

absl::StatusOr<BandwidthLimit> MeasureDpdkLimit(const LimitOptions& options) {
  std::error_code error;
  const std::filesystem::path command = std::filesystem::canonical("/proc/self/exe", error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot find this command's directory");
  const auto file = command.parent_path().parent_path() / "lib/metaroce/libmetaroce-dpdk-limit.so";
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* symbol = library == nullptr ? nullptr : dlsym(library, "metaroce_dpdk_limit");
  if (symbol == nullptr) {
    return absl::NotFoundError(absl::StrCat(dlerror(), "; install libdpdk-dev and build again"));
  }
  absl::StatusOr<BandwidthLimit> result;
  reinterpret_cast<decltype(&metaroce_dpdk_limit)>(symbol)(options, result);
  return result;
}

}  // namespace metaroce::bench
