// Shared receive queues. verbs.h turns ibv_create_srq_ex() for a basic one into ibv_create_srq(),
// and refuses the other kinds itself.

#include <algorithm>

#include "lib/adapters/verbs/context.h"
#include "lib/adapters/verbs/objects.h"

namespace metaroce::verbs {
namespace {

int CheckDepth(uint32_t depth) {
  if (depth >= 1 && depth <= kMaxSrqRequests) return 0;
  return Refuse(EINVAL, "max_wr must be from 1 to %u", kMaxSrqRequests);
}

int Modify(Srq& srq, const ibv_srq_attr& attr, int mask) {
  if ((mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT)) != 0) {
    return Refuse(EINVAL, "unknown attributes in the mask %#x", mask);
  }
  const bool resizes = (mask & IBV_SRQ_MAX_WR) != 0;
  const bool arms = (mask & IBV_SRQ_LIMIT) != 0;
  const uint32_t depth = resizes ? attr.max_wr : srq.max_wr;
  if (const int error = CheckDepth(depth)) return error;
  if ((arms ? attr.srq_limit : srq.limit.load()) > depth) {
    return Refuse(EINVAL, "srq_limit must not exceed max_wr");
  }
  if (resizes) {
    if (const absl::Status status = srq.core->Resize(depth); !status.ok()) return Refuse(status);
    srq.max_wr = depth;
  }
  if (arms) {
    srq.limit = attr.srq_limit;
    srq.core->SetLimit(attr.srq_limit);
  }
  return 0;
}

}  // namespace

extern "C" {

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
  return CreateCall<Srq>(__func__, pd, [&](Context& context, Srq*& result) {
    Pd& domain = *static_cast<Pd*>(pd);
    ibv_srq_attr& attr = srq_init_attr->attr;
    if (const int error = CheckDepth(attr.max_wr)) return error;
    if (attr.max_sge > kMaxSges) return Refuse(EINVAL, "max_srq_sge is %u", kMaxSges);
    if (context.srqs.size() == kMaxSrqs) return Refuse(ENOMEM, "max_srq is %u", kMaxSrqs);
    auto srq = std::make_unique<Srq>();
    auto core = domain.core.CreateSharedReceiveQueue(
        {.depth = attr.max_wr,
         .id = reinterpret_cast<uintptr_t>(static_cast<ibv_srq*>(srq.get()))});
    if (!core.ok()) return Refuse(core.status());
    srq->core = *std::move(core);
    srq->context = pd->context;
    srq->srq_context = srq_init_attr->srq_context;
    srq->pd = pd;
    srq->handle = context.next_handle++;
    srq->max_wr = attr.max_wr;
    srq->max_sge = attr.max_sge = std::max(attr.max_sge, 1U);
    result = context.srqs.Add(std::move(srq));
    ++domain.users;
    return 0;
  });
}

int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* srq_attr, int srq_attr_mask) {
  return ControlCall(__func__, srq, [&](Context& context) {
    const std::lock_guard hold(context.control);
    return Modify(*static_cast<Srq*>(srq), *srq_attr, srq_attr_mask);
  });
}

int ibv_query_srq(ibv_srq* srq, ibv_srq_attr* srq_attr) {
  return ControlCall(__func__, srq, [&](Context& context) {
    const Srq& self = *static_cast<Srq*>(srq);
    const std::lock_guard hold(context.control);
    *srq_attr = {self.max_wr, self.max_sge, self.limit};
    return 0;
  });
}

int ibv_destroy_srq(ibv_srq* srq) {
  return DestroyCall(__func__, srq, [&](Context& context) {
    const Srq& self = *static_cast<Srq*>(srq);
    std::unique_lock hold(context.control);
    if (self.users > 0) return Refuse(EBUSY, "a QP still uses it");
    --static_cast<Pd*>(srq->pd)->users;
    const std::unique_ptr<Srq> owned = context.srqs.Take(self);
    hold.unlock();
    context.events.queue().Forget(srq);
    return 0;
  });
}

}  // extern "C"

}  // namespace metaroce::verbs
