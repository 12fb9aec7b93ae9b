// A plane as Config::planes names it: PORT=ADDRESS/PREFIX@GATEWAY, of which the gateway is
// optional. The encapsulations without IP need only PORT.
#ifndef METAROCE_PROVIDERS_DPDK_PLANE_NAME_H_
#define METAROCE_PROVIDERS_DPDK_PLANE_NAME_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "metaroce/config.h"
#include "providers/dpdk/headers.h"

namespace metaroce::dpdk {

struct PlaneName {
  std::string port = {};
  IpAddress address = {};
  // Of the 128 in `address`, also where that is a mapped one.
  uint32_t prefix_bits = 0;
  std::optional<IpAddress> gateway = {};

  // Whom to hand a packet for `host`, if anyone.
  std::optional<IpAddress> NextHop(const IpAddress& host) const;
};

absl::StatusOr<PlaneName> ParsePlaneName(const std::string& text, Encapsulation encapsulation);

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_PLANE_NAME_H_
