#ifndef METAROCE_LIB_CORE_OPEN_PROVIDER_H_
#define METAROCE_LIB_CORE_OPEN_PROVIDER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "metaroce/config.h"
#include "metaroce/provider.h"

namespace metaroce::internal {

// Opens the provider that `config` names, loading its module if it is one.
absl::StatusOr<std::unique_ptr<Provider>> OpenProvider(const Config& config);

// Wraps `provider` in the capture, the faults and PSP, if `config` asks for them. PSP is next to
// the engine, so the other two see what the network does.
absl::StatusOr<std::unique_ptr<Provider>> WithWrappers(std::unique_ptr<Provider> provider,
                                                       const Config& config);

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_OPEN_PROVIDER_H_
