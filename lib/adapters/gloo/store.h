#ifndef METAROCE_LIB_ADAPTERS_GLOO_STORE_H_
#define METAROCE_LIB_ADAPTERS_GLOO_STORE_H_

#include <memory>

#include "gloo/rendezvous/store.h"

namespace metaroce {

using GlooStore = std::shared_ptr<::gloo::rendezvous::Store>;

// A store as this Gloo's functions take one.
#ifdef GLOO_SHARED_STORE
inline GlooStore AsArgument(const GlooStore& store) { return store; }
#else
inline ::gloo::rendezvous::Store& AsArgument(const GlooStore& store) { return *store; }
#endif

}  // namespace metaroce

#endif  // METAROCE_LIB_ADAPTERS_GLOO_STORE_H_
