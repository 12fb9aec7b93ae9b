#include "absl/strings/str_cat.h"
#include "bench/limit/dpdk_limit.h"
#include "providers/module/loader.h"

namespace metaroce::bench {

absl::StatusOr<BandwidthLimit> MeasureDpdkLimit(const LimitOptions& options) {
  const absl::StatusOr<void*> symbol =
      internal::LoadPrivateSymbol("libmetaroce-dpdk-limit.so", "metaroce_dpdk_limit");
  if (!symbol.ok()) {
    return absl::NotFoundError(
        absl::StrCat(symbol.status().message(), "; ", internal::kDpdkModule.remedy));
  }
  absl::StatusOr<BandwidthLimit> result;
  reinterpret_cast<decltype(&metaroce_dpdk_limit)>(*symbol)(options, result);
  return result;
}

}  // namespace metaroce::bench
