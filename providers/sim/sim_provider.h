#ifndef METAROCE_PROVIDERS_SIM_SIM_PROVIDER_H_
#define METAROCE_PROVIDERS_SIM_SIM_PROVIDER_H_

#include <cstddef>
#include <memory>

#include "metaroce/provider.h"
#include "providers/sim/fabric.h"

namespace metaroce::sim {

// The provider of the first shard of a host from Fabric::AddHost(), which it closes when destroyed.
// It goes by the fabric's clock, whatever time its caller passes.
std::unique_ptr<Provider> OpenProvider(std::shared_ptr<Fabric> fabric, size_t host);

}  // namespace metaroce::sim

#endif  // METAROCE_PROVIDERS_SIM_SIM_PROVIDER_H_
