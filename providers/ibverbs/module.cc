#include "providers/module/module.h"

#include "providers/ibverbs/ibverbs_provider.h"

// NOLINTNEXTLINE(readability-identifier-naming): module.h gives the name.
const metaroce::ProviderModule metaroce_provider_module = {.open = metaroce::OpenIbverbsProvider};
