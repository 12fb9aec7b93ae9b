// Classic BPF filters, with which the kernel drops a datagram before it takes any buffer space.

#ifndef METAROCE_PROVIDERS_UDP_FILTER_H_
#define METAROCE_PROVIDERS_UDP_FILTER_H_

#include <span>

#include "absl/status/status.h"
#include "base/unique_fd.h"
#include "providers/udp/planes.h"

namespace metaroce::udp {

// Makes `socket` drop what is not addressed to one of `planes`, and so everything if there is none.
absl::Status AcceptOnly(const UniqueFd& socket, std::span<const Plane> planes);

}  // namespace metaroce::udp

#endif  // METAROCE_PROVIDERS_UDP_FILTER_H_
