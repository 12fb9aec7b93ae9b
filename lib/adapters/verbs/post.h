#ifndef METAROCE_LIB_ADAPTERS_VERBS_POST_H_
#define METAROCE_LIB_ADAPTERS_VERBS_POST_H_

#include <infiniband/verbs.h>

#include <span>

namespace metaroce::verbs {

struct Qp;

// Posts all of them or none, ignoring their `next`. Returns 0 or an errno value.
int PostWhole(Qp& qp, std::span<const ibv_send_wr> requests);

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_POST_H_
