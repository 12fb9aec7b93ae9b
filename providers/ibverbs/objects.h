#ifndef METAROCE_PROVIDERS_IBVERBS_OBJECTS_H_
#define METAROCE_PROVIDERS_IBVERBS_OBJECTS_H_

#include <infiniband/verbs.h>

#include <memory>

namespace metaroce::ibverbs {

struct Destroy {
  void operator()(ibv_device** list) const { ibv_free_device_list(list); }
  void operator()(ibv_context* context) const { ibv_close_device(context); }
  void operator()(ibv_pd* domain) const { ibv_dealloc_pd(domain); }
  void operator()(ibv_mr* region) const { ibv_dereg_mr(region); }
  void operator()(ibv_comp_channel* channel) const { ibv_destroy_comp_channel(channel); }
  void operator()(ibv_cq* cq) const { ibv_destroy_cq(cq); }
  void operator()(ibv_qp* qp) const { ibv_destroy_qp(qp); }
  void operator()(ibv_ah* handle) const { ibv_destroy_ah(handle); }
};

template <typename Object>
using Owned = std::unique_ptr<Object, Destroy>;

}  // namespace metaroce::ibverbs

#endif  // METAROCE_PROVIDERS_IBVERBS_OBJECTS_H_
