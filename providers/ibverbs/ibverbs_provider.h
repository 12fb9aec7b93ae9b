#ifndef METAROCE_PROVIDERS_IBVERBS_IBVERBS_PROVIDER_H_
#define METAROCE_PROVIDERS_IBVERBS_IBVERBS_PROVIDER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "metaroce/config.h"
#include "metaroce/provider.h"

namespace metaroce {

// Carries PDUs in UD datagrams, over one port of an RDMA device for each of `config.planes`.
absl::StatusOr<std::unique_ptr<Provider>> OpenIbverbsProvider(const Config& config);

}  // namespace metaroce

#endif  // METAROCE_PROVIDERS_IBVERBS_IBVERBS_PROVIDER_H_
