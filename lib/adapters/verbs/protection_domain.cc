#include "lib/adapters/verbs/context.h"
#include "lib/adapters/verbs/objects.h"

namespace metaroce::verbs {

extern "C" {

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  return CreateCall<ibv_pd>(__func__, context, [&](Context& self, ibv_pd*& result) {
    if (self.pds.size() == kMaxPds) return Refuse(ENOMEM, "max_pd is %u", kMaxPds);
    result = self.pds.Add(std::make_unique<Pd>(ibv_pd{context, self.next_handle++},
                                               self.core->CreateProtectionDomain()));
    return 0;
  });
}

int ibv_dealloc_pd(ibv_pd* pd) {
  return DestroyCall(__func__, pd, [&](Context& context) {
    const Pd& self = *static_cast<Pd*>(pd);
    const std::lock_guard hold(context.control);
    if (self.users > 0) return Refuse(EBUSY, "%u objects still use it", self.users);
    context.pds.Take(self);
    return 0;
  });
}

}  // extern "C"

}  // namespace metaroce::verbs
