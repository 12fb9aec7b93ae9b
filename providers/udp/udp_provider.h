#ifndef METAROCE_PROVIDERS_UDP_UDP_PROVIDER_H_
#define METAROCE_PROVIDERS_UDP_UDP_PROVIDER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "metaroce/config.h"
#include "metaroce/provider.h"

namespace metaroce {

// The `udp` provider: the kernel's UDP sockets, over IPv4 and IPv6, without privilege.
absl::StatusOr<std::unique_ptr<Provider>> OpenUdpProvider(const Config& config);

}  // namespace metaroce

#endif  // METAROCE_PROVIDERS_UDP_UDP_PROVIDER_H_
