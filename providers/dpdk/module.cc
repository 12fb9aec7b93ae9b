#include "providers/module/module.h"

#include "providers/dpdk/dpdk_provider.h"

// NOLINTNEXTLINE(readability-identifier-naming): the name that the loader looks up.
const metaroce::ProviderModule metaroce_provider_module = {.open = metaroce::OpenDpdkProvider};
