#include "lib/core/open_provider.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "lib/config/key_file.h"
#include "providers/module/loader.h"
#include "providers/udp/udp_provider.h"
#include "providers/wrappers/capture/capture_provider.h"
#include "providers/wrappers/faults/faults_provider.h"
#include "providers/wrappers/psp/psp_provider.h"

namespace metaroce::internal {

absl::StatusOr<std::unique_ptr<Provider>> OpenProvider(const Config& config) {
  if (config.encapsulation != Encapsulation::kUdp && config.provider != "dpdk") {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the provider '%s' has no encapsulation but udp; choose the provider 'dpdk'",
        config.provider));
  }
  if (config.provider == "udp") return OpenUdpProvider(config);
  for (const KnownModule& known : kKnownModules) {
    if (config.provider != known.name) continue;
    METAROCE_ASSIGN_OR_RETURN(const LoadedModule loaded, LoadModule(known, config));
    return loaded.module->open(config);
  }
  return absl::InvalidArgumentError(
      absl::StrFormat("there is no provider '%s' to open by name; use 'udp', 'dpdk' or 'ibverbs'%s",
                      config.provider,
                      config.provider == "sim" ? ", or SimNetwork::AddDevice() in a program" : ""));
}

absl::StatusOr<std::unique_ptr<Provider>> WithWrappers(std::unique_ptr<Provider> provider,
                                                       const Config& config) {
  const size_t planes = provider->info().planes.size();
  if (config.faults.planes != Faults().planes && config.faults.planes >> planes != 0) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the faults name a plane that this device lacks; it has planes 0 to %d", planes - 1));
  }
  METAROCE_ASSIGN_OR_RETURN(crypto::Keys keys, KeysOf(config));
  if (!keys.empty() && config.encapsulation != Encapsulation::kUdp) {
    return absl::InvalidArgumentError("psp_key_file needs the encapsulation udp");
  }
  if (!config.capture.empty()) {
    METAROCE_ASSIGN_OR_RETURN(provider, WithCapture(std::move(provider), config));
  }
  if (config.faults.any()) provider = WithFaults(std::move(provider), config.faults);
  return keys.empty() ? std::move(provider) : WithPsp(std::move(provider), std::move(keys));
}

}  // namespace metaroce::internal
