// Moves datagrams through DPDK's Ethernet ports, one for each plane. See docs/providers.md.
#ifndef METAROCE_PROVIDERS_DPDK_DPDK_PROVIDER_H_
#define METAROCE_PROVIDERS_DPDK_DPDK_PROVIDER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "metaroce/config.h"
#include "metaroce/provider.h"

namespace metaroce {

absl::StatusOr<std::unique_ptr<Provider>> OpenDpdkProvider(const Config& config);

}  // namespace metaroce

#endif  // METAROCE_PROVIDERS_DPDK_DPDK_PROVIDER_H_
