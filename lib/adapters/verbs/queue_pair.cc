// Making, querying and destroying queue pairs and their tags.

#include "lib/adapters/verbs/queue_pair.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <utility>

#include "lib/adapters/verbs/connected_qp.h"
#include "lib/adapters/verbs/context.h"
#include "lib/adapters/verbs/datagram_qp.h"
#include "lib/adapters/verbs/objects.h"

namespace metaroce::verbs {
namespace {

// NICs give about this much unasked, and some programs count on it.
constexpr uint32_t kLeastInlineBytes = 64;
// `ib_send_lat -e` asks for 1, but polls one completion behind once a reply has overtaken an ack.
constexpr uint32_t kLeastSendSlots = 2;

// What the ibv_wr_* calls can post on that type of QP. None if there is no such type.
uint64_t OperationsOf(ibv_qp_type type) {
  constexpr uint64_t kUd = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
  constexpr uint64_t kUc = kUd | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
                           IBV_QP_EX_WITH_SEND_WITH_INV | IBV_QP_EX_WITH_LOCAL_INV |
                           IBV_QP_EX_WITH_BIND_MW;
  switch (type) {
    case IBV_QPT_UD:
      return kUd;
    case IBV_QPT_UC:
      return kUc;
    case IBV_QPT_RC:
    case IBV_QPT_DRIVER:
      return kUc | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
             IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
    default:
      return 0;
  }
}

bool HasTags(ibv_qp_type type) { return type == IBV_QPT_RC || type == IBV_QPT_DRIVER; }

uint32_t CreateFlags(const ibv_qp_init_attr_ex& attr) {
  return (attr.comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) != 0 ? attr.create_flags : 0;
}

bool WantsBatches(const ibv_qp_init_attr_ex& attr) {
  return (attr.comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0;
}

int CheckSupport(const ibv_qp_init_attr_ex& attr) {
  constexpr uint32_t kTaken =
      IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  const uint64_t operations = OperationsOf(attr.qp_type);
  if (operations == 0) return Refuse(EOPNOTSUPP, "the QP types are RC, UC, UD and DRIVER");
  if ((attr.comp_mask & ~kTaken) != 0 || (CreateFlags(attr) & ~IBV_QP_CREATE_SOURCE_QPN) != 0) {
    return Refuse(EOPNOTSUPP, "of the options, only IBV_QP_CREATE_SOURCE_QPN is taken");
  }
  if (CreateFlags(attr) != 0 && !HasTags(attr.qp_type)) {
    return Refuse(EOPNOTSUPP, "IBV_QP_CREATE_SOURCE_QPN makes a tag, which UC and UD lack");
  }
  if (WantsBatches(attr) && (attr.send_ops_flags & ~operations) != 0) {
    return Refuse(EOPNOTSUPP, "that type of QP lacks the send_ops_flags %#" PRIx64,
                  attr.send_ops_flags & ~operations);
  }
  return 0;
}

int CheckQueues(const Context& context, const ibv_pd* pd, const ibv_qp_init_attr_ex& attr) {
  if (const int error = CheckOwn(context, pd)) return error;
  if (const int error = CheckOwn(context, attr.send_cq)) return error;
  if (const int error = CheckOwn(context, attr.recv_cq)) return error;
  if (attr.srq != nullptr) {
    if (const int error = CheckOwn(context, attr.srq)) return error;
  }
  const ibv_qp_cap& cap = attr.cap;
  const bool receives = attr.srq == nullptr;
  if (cap.max_send_wr > kMaxQpRequests || (receives && cap.max_recv_wr > kMaxQpRequests)) {
    return Refuse(EINVAL, "max_qp_wr is %u", kMaxQpRequests);
  }
  if (cap.max_send_sge > kMaxSges || (receives && cap.max_recv_sge > kMaxSges)) {
    return Refuse(EINVAL, "max_sge is %u", kMaxSges);
  }
  if (cap.max_inline_data > kMaxInlineBytes) {
    return Refuse(EINVAL, "max_inline_data is at most %zu", kMaxInlineBytes);
  }
  return 0;
}

ibv_qp_cap Granted(const ibv_qp_init_attr_ex& attr) {
  const bool receives = attr.srq == nullptr;
  return {.max_send_wr = std::max(attr.cap.max_send_wr, kLeastSendSlots),
          .max_recv_wr = receives ? std::max(attr.cap.max_recv_wr, 1U) : 0,
          .max_send_sge = std::max(attr.cap.max_send_sge, 1U),
          .max_recv_sge = receives ? std::max(attr.cap.max_recv_sge, 1U) : 0,
          .max_inline_data = std::max(attr.cap.max_inline_data, kLeastInlineBytes)};
}

void AddUsers(const ibv_qp& qp, int change) {
  static_cast<Pd*>(qp.pd)->users += change;
  Cq::Of(qp.send_cq).users += change;
  Cq::Of(qp.recv_cq).users += change;
  if (qp.srq != nullptr) static_cast<Srq*>(qp.srq)->users += change;
}

// ---- Creation

// §10.6.1 and §10.6.3.
int CheckNewTag(const Qp* first, const ibv_qp_init_attr_ex& attr) {
  const uint8_t tag = attr.source_qpn >> 24;
  if (first == nullptr || !HasTags(first->type)) {
    return Refuse(EINVAL, "there is no RC QP 0x%06x", attr.source_qpn & kQpNumberMask);
  }
  if ((attr.comp_mask & IBV_QP_INIT_ATTR_PD) != 0 && attr.pd != first->qp_base.pd) {
    return Refuse(EINVAL, "a tag has the PD of its QP");
  }
  if (first->state() != IBV_QPS_RESET) return Refuse(EINVAL, "tags are made in the RESET state");
  if (static_cast<const ConnectedQp*>(first)->connection->tags.contains(tag)) {
    return Refuse(EEXIST, "the QP has a tag %d", tag);
  }
  return 0;
}

void Describe(Qp& qp, Context& context, ibv_pd* pd, const ibv_qp_init_attr_ex& attr) {
  ibv_qp& base = qp.qp_base;
  base.context = &context.context;
  base.qp_context = attr.qp_context;
  base.pd = pd;
  base.send_cq = attr.send_cq;
  base.recv_cq = attr.recv_cq;
  base.srq = attr.srq;
  base.handle = context.next_handle++;
  base.state = IBV_QPS_RESET;
  base.qp_type = attr.qp_type;
  qp.cap = Granted(attr);
  qp.signals_all = attr.sq_sig_all != 0;
  if (WantsBatches(attr)) qp.batch = std::make_unique<Batch>(qp);
}

int Create(Context& context, ibv_qp_init_attr_ex& attr, ibv_qp*& result) {
  if (const int error = CheckSupport(attr)) return error;
  ibv_pd* pd = (attr.comp_mask & IBV_QP_INIT_ATTR_PD) != 0 ? attr.pd : nullptr;
  Qp* first = nullptr;
  if ((CreateFlags(attr) & IBV_QP_CREATE_SOURCE_QPN) != 0) {
    first = context.events.Find(attr.source_qpn & kQpNumberMask);
    if (const int error = CheckNewTag(first, attr)) return error;
    pd = first->qp_base.pd;
  }
  if (const int error = CheckQueues(context, pd, attr)) return error;
  if (context.qps.size() == kMaxQps) return Refuse(ENOMEM, "max_qp is %u", kMaxQps);

  std::unique_ptr<Qp> qp;
  int refused = 0;
  if (attr.qp_type == IBV_QPT_UD) {
    auto datagram = std::make_unique<DatagramQp>();
    Describe(*datagram, context, pd, attr);
    refused = datagram->Begin();
    qp = std::move(datagram);
  } else {
    auto connected = std::make_unique<ConnectedQp>(attr.qp_type);
    Describe(*connected, context, pd, attr);
    refused = first != nullptr ? connected->Join(*static_cast<ConnectedQp*>(first), attr.source_qpn)
                               : connected->Begin();
    qp = std::move(connected);
  }
  if (refused != 0) return refused;

  context.events.Watch(*qp);
  attr.cap = qp->cap;
  result = context.qps.Add(std::move(qp))->verbs();
  AddUsers(*result, 1);
  return 0;
}

// `parent` is a PD or a context.
template <typename Parent>
ibv_qp* CreateQp(const char* name, const Parent* parent, ibv_qp_init_attr_ex& attr) {
  return CreateCall<ibv_qp>(name, parent, [&](Context& context, ibv_qp*& result) {
    return Create(context, attr, result);
  });
}

}  // namespace

QueuePairOptions Qp::CoreOptions() const {
  auto* const srq = static_cast<Srq*>(qp_base.srq);
  return {.send_depth = cap.max_send_wr,
          .receive_depth = std::max(cap.max_recv_wr, 1U),
          .receive_cq = &*Cq::Of(qp_base.recv_cq).core,
          .shared_receives = srq != nullptr ? &*srq->core : nullptr,
          .fails_whole = true,
          .slots_until_polled = true,
          .max_send_bytes = kMaxMessageBytes};
}

void InstallQueuePairs(Context& context) {
  context.create_qp_ex = [](ibv_context* owner, ibv_qp_init_attr_ex* attr) {
    return CreateQp("ibv_create_qp_ex", owner, *attr);
  };
}

void DiscardCompletions(const ibv_qp& qp) {
  const auto discard = [&](ibv_cq* cq) {
    Cq::Of(cq).core->Discard(qp.qp_num & kQpNumberMask, qp.qp_num >> 24);
  };
  discard(qp.send_cq);
  if (qp.recv_cq != qp.send_cq) discard(qp.recv_cq);
}

extern "C" {

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  ibv_qp_init_attr_ex attr = {};
  // The extended structure starts with the plain one.
  std::memcpy(&attr, qp_init_attr, sizeof(*qp_init_attr));
  attr.comp_mask = IBV_QP_INIT_ATTR_PD;
  attr.pd = pd;
  ibv_qp* const qp = CreateQp(__func__, pd, attr);
  qp_init_attr->cap = attr.cap;
  return qp;
}

ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) {
  Qp& self = Qp::Of(qp);
  if (self.batch != nullptr) return &self;
  errno = EOPNOTSUPP;
  return nullptr;
}

// The mask is only a minimum, so all attributes are returned.
int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*attr_mask*/, ibv_qp_init_attr* init_attr) {
  return ControlCall(__func__, qp, [&](Context& context) {
    const Qp& self = Qp::Of(qp);
    const std::lock_guard hold(context.control);
    *attr = self.Attributes();
    attr->qp_state = attr->cur_qp_state = qp->state = self.state();
    attr->cap = self.cap;
    if (init_attr != nullptr) {
      *init_attr = {qp->qp_context, qp->send_cq, qp->recv_cq,     qp->srq,
                    self.cap,       qp->qp_type, self.signals_all};
    }
    return 0;
  });
}

// A write's last bytes land last, but the others in any order.
int ibv_query_qp_data_in_order(ibv_qp* /*qp*/, ibv_wr_opcode /*op*/, uint32_t /*flags*/) {
  return 0;
}

int ibv_destroy_qp(ibv_qp* qp) {
  return DestroyCall(__func__, qp, [&](Context& context) {
    Qp& self = Qp::Of(qp);
    std::unique_lock hold(context.control);
    context.events.Unwatch(self);
    hold.unlock();
    context.events.queue().Forget(qp);
    hold.lock();
    const ibv_qp gone = *qp;
    context.qps.Take(self);
    DiscardCompletions(gone);
    AddUsers(gone, -1);
    return 0;
  });
}

}  // extern "C"

}  // namespace metaroce::verbs
