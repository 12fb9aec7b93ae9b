#include "tools/validate/collectives.h"

#include "absl/strings/str_cat.h"
#include "providers/module/loader.h"

namespace metaroce::validate {

absl::StatusOr<decltype(&metaroce_open_collectives)> LoadCollectives() {
  const absl::StatusOr<void*> symbol =
      internal::LoadPrivateSymbol("libmetaroce-collectives.so", "metaroce_open_collectives");
  if (!symbol.ok()) {
    return absl::NotFoundError(absl::StrCat(
        symbol.status().message(),
        "; for collectives install the package metaroce-gloo, or install libgloo-dev and build "
        "again, or give --tests p2p"));
  }
  return reinterpret_cast<decltype(&metaroce_open_collectives)>(*symbol);
}

}  // namespace metaroce::validate
