// How a device opens a provider that is a shared library of its own, so that programs which never
// use it do not need what it links. The module of provider NAME is libmetaroce-NAME.so.
//
// C++ objects cross this boundary, so a module serves only the release that it was built with.
#ifndef METAROCE_PROVIDERS_MODULE_MODULE_H_
#define METAROCE_PROVIDERS_MODULE_MODULE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "metaroce/config.h"
#include "metaroce/provider.h"

namespace metaroce {

struct ProviderModule {
  const char* release = METAROCE_RELEASE;
  absl::StatusOr<std::unique_ptr<Provider>> (*open)(const Config& config) = nullptr;
};

}  // namespace metaroce

// The one symbol that a module exports.
// NOLINTNEXTLINE(readability-identifier-naming): a C name, since it is looked up as text.
extern "C" const metaroce::ProviderModule metaroce_provider_module;

#endif  // METAROCE_PROVIDERS_MODULE_MODULE_H_
