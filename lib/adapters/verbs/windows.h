// Memory windows. As on a NIC, the post of a bind is refused only if it makes no sense. One that
// its window, region or QP does not allow completes with IBV_WC_MW_BIND_ERR.

#ifndef METAROCE_LIB_ADAPTERS_VERBS_WINDOWS_H_
#define METAROCE_LIB_ADAPTERS_VERBS_WINDOWS_H_

#include <infiniband/verbs.h>

#include "absl/status/status.h"
#include "metaroce/tag.h"

namespace metaroce::verbs {

struct Qp;

// For IBV_WR_BIND_MW. Returns 0 or an errno value.
int CheckBind(const Qp& qp, const ibv_send_wr& wr);

// `wr` must have passed CheckBind(). Once it is posted, the window's `rkey` is the new one.
absl::Status PostBind(Tag& core, const ibv_send_wr& wr, const RequestOptions& options);

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_WINDOWS_H_
