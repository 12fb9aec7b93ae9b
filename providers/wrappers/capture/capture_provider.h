#ifndef METAROCE_PROVIDERS_WRAPPERS_CAPTURE_CAPTURE_PROVIDER_H_
#define METAROCE_PROVIDERS_WRAPPERS_CAPTURE_CAPTURE_PROVIDER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "metaroce/config.h"
#include "metaroce/provider.h"

namespace metaroce {

// Writes all that `inner` sends and receives to the file that Config::capture names.
absl::StatusOr<std::unique_ptr<Provider>> WithCapture(std::unique_ptr<Provider> inner,
                                                      const Config& config);

}  // namespace metaroce

#endif  // METAROCE_PROVIDERS_WRAPPERS_CAPTURE_CAPTURE_PROVIDER_H_
