#ifndef METAROCE_TOOLS_PING_JOINED_PROVIDER_H_
#define METAROCE_TOOLS_PING_JOINED_PROVIDER_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "metaroce/provider.h"

namespace metaroce::ping {

// Makes one provider of several that have one plane each, and a descriptor. A null part is a plane
// that is down, and at least one is not null. Its `max_pdu` is the largest among the parts, so the
// caller must keep to each plane's own.
absl::StatusOr<std::unique_ptr<Provider>> Join(std::vector<std::unique_ptr<Provider>> parts);

}  // namespace metaroce::ping

#endif  // METAROCE_TOOLS_PING_JOINED_PROVIDER_H_
