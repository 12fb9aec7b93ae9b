#ifndef METAROCE_PROVIDERS_WRAPPERS_FAULTS_FAULTS_PROVIDER_H_
#define METAROCE_PROVIDERS_WRAPPERS_FAULTS_FAULTS_PROVIDER_H_

#include <memory>

#include "metaroce/config.h"
#include "metaroce/provider.h"

namespace metaroce {

// Wraps a provider so that it loses, reorders, repeats and corrupts what it sends. Which datagrams
// suffer depends only on the seed and on their position among those sent on the chosen planes.
std::unique_ptr<Provider> WithFaults(std::unique_ptr<Provider> inner, const Faults& faults);

}  // namespace metaroce

#endif  // METAROCE_PROVIDERS_WRAPPERS_FAULTS_FAULTS_PROVIDER_H_
