#ifndef METAROCE_PROVIDERS_WRAPPERS_PSP_PSP_PROVIDER_H_
#define METAROCE_PROVIDERS_WRAPPERS_PSP_PSP_PROVIDER_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "base/crypto/keys.h"
#include "metaroce/provider.h"

namespace metaroce {

// The most packets under one security association: all the nonces of its range.
inline constexpr uint64_t kPspLifetime = uint64_t{1} << 32;

// Carries each datagram in PSP (§4.1), and receives only what is authentic and new. `keys` is not
// empty, and `lifetime` is at most the default.
absl::StatusOr<std::unique_ptr<Provider>> WithPsp(std::unique_ptr<Provider> inner,
                                                  crypto::Keys keys,
                                                  uint64_t lifetime = kPspLifetime);

}  // namespace metaroce

#endif  // METAROCE_PROVIDERS_WRAPPERS_PSP_PSP_PROVIDER_H_
