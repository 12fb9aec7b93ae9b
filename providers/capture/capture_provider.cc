#include "providers/capture/capture_provider.h"

namespace metaroce {

absl::StatusOr<std::unique_ptr<Provider>> WithCapture(std::unique_ptr<Provider> inner,
                                                      const Config& /*config*/) {
  return inner;
}

}  // namespace metaroce
