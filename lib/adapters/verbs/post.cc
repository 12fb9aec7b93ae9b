// Work requests. A mistake that a NIC's driver would catch fails the post itself. Any other, such
// as a bad key, gives an error completion.

#include <endian.h>

#include "lib/adapters/verbs/connected_qp.h"
#include "lib/adapters/verbs/context.h"
#include "lib/adapters/verbs/datagram_qp.h"
#include "lib/adapters/verbs/loopback_peer.h"
#include "lib/adapters/verbs/objects.h"
#include "lib/adapters/verbs/windows.h"

namespace metaroce::verbs {
namespace {

// A scatter list in the core's terms.
class LocalBuffers {
 public:
  LocalBuffers(const ibv_sge* list, int count) : count_(count) {
    for (size_t i = 0; i < count_; ++i) {
      std::construct_at(&buffers_[i], LocalBuffer{reinterpret_cast<std::byte*>(list[i].addr),
                                                  list[i].length, list[i].lkey});
    }
  }

  std::span<LocalBuffer> list() { return {buffers_, count_}; }

 private:
  // In a union, so that a request does not pay for clearing the entries that it leaves unused.
  union {
    LocalBuffer buffers_[kMaxSges];  // NOLINT(readability-identifier-naming): a private member.
  };
  size_t count_;
};

// Like Refuse(), but a full queue is routine and is not logged.
int ErrnoOfPost(const absl::Status& status) {
  if (status.ok()) return 0;
  return absl::IsResourceExhausted(status) ? ENOMEM : Refuse(status);
}

int CheckSges(int count, uint32_t limit) {
  if (count >= 0 && static_cast<uint32_t>(count) <= limit) return 0;
  return Refuse(EINVAL, "num_sge is %d, and the queue takes %u", count, limit);
}

// Calls `body` with the QP as what it is, so that a post asks only once.
template <typename Body>
int WithType(Qp& qp, Body body) {
  if (qp.type == IBV_QPT_UD) return body(static_cast<DatagramQp&>(qp));
  return body(static_cast<ConnectedQp&>(qp));
}

// ---- Requests

int CheckInline(const Qp& qp, const ibv_send_wr& wr) {
  uint64_t bytes = 0;
  for (const ibv_sge& sge : std::span(wr.sg_list, wr.num_sge)) {
    if (sge.addr == 0 && sge.length > 0) return Refuse(EINVAL, "the inline data is null");
    bytes += sge.length;
  }
  if (bytes <= qp.cap.max_inline_data) return 0;
  return Refuse(EINVAL, "the QP's max_inline_data is %u", qp.cap.max_inline_data);
}

bool IsInline(const ibv_send_wr& wr) { return (wr.send_flags & IBV_SEND_INLINE) != 0; }

// Of a send or a write.
int CheckPayload(const Qp& qp, const ibv_send_wr& wr) {
  if (const int error = CheckSges(wr.num_sge, qp.cap.max_send_sge)) return error;
  return IsInline(wr) ? CheckInline(qp, wr) : 0;
}

int CheckSending(ibv_qp_state state) {
  if (state == IBV_QPS_RTS || state == IBV_QPS_ERR) return 0;
  return Refuse(EINVAL, "the QP has not reached RTS");
}

RequestOptions OptionsOf(const Qp& qp, const ibv_send_wr& wr, bool more) {
  return {.id = wr.wr_id,
          .signalled = qp.signals_all || (wr.send_flags & IBV_SEND_SIGNALED) != 0,
          .inline_data = IsInline(wr),
          .fence = (wr.send_flags & IBV_SEND_FENCE) != 0,
          .more = more,
          .solicited = (wr.send_flags & IBV_SEND_SOLICITED) != 0,
          .defer_errors = true};
}

// ---- Requests on a connection

int CheckRequest(const ConnectedQp& qp, const ibv_send_wr& wr) {
  switch (wr.opcode) {
    case IBV_WR_SEND:
    case IBV_WR_SEND_WITH_IMM:
    case IBV_WR_SEND_WITH_INV:
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return CheckPayload(qp, wr);
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      if (wr.num_sge != 1) return Refuse(EINVAL, "an atomic takes one buffer");
      [[fallthrough]];
    case IBV_WR_RDMA_READ:
    case IBV_WR_DRIVER1:
      if (!qp.reliable()) return Refuse(EINVAL, "UC has no reads or atomics");
      if (IsInline(wr)) return Refuse(EINVAL, "only a send or a write can be inline");
      return CheckSges(wr.num_sge, qp.cap.max_send_sge);
    case IBV_WR_BIND_MW:
      return CheckBind(qp, wr);
    case IBV_WR_LOCAL_INV:
      return 0;
    default:
      return Refuse(EOPNOTSUPP, "there is no opcode %d here", wr.opcode);
  }
}

// It has no buffers, and programs leave those fields unset.
int PostWindowRequest(ConnectedQp& qp, const ibv_send_wr& wr, RequestOptions options) {
  options.inline_data = false;
  if (wr.opcode == IBV_WR_BIND_MW) return ErrnoOfPost(PostBind(*qp.core, wr, options));
  return ErrnoOfPost(qp.core->Invalidate(wr.invalidate_rkey, options));
}

// UCX learns that its writes have landed by reading a region that only Mellanox's NICs make. On any
// other device it reads with the key that stands for none, and never looks at the bytes.
bool IsUcxFlush(const ibv_send_wr& wr) {
  return wr.opcode == IBV_WR_RDMA_READ && wr.wr.rdma.rkey == 0xff && wr.wr.rdma.remote_addr == 0 &&
         wr.num_sge == 1 && wr.sg_list[0].length == sizeof(uint64_t);
}

// `wr` must have passed CheckRequest().
int PostRequest(ConnectedQp& qp, const ibv_send_wr& wr, bool more) {
  Tag& core = *qp.core;
  RequestOptions options = OptionsOf(qp, wr, more);
  if (wr.opcode == IBV_WR_LOCAL_INV || wr.opcode == IBV_WR_BIND_MW) {
    return PostWindowRequest(qp, wr, options);
  }
  LocalBuffers buffers(wr.sg_list, wr.num_sge);
  const std::span<LocalBuffer> local = buffers.list();
  if (!options.inline_data) ContextOf(qp.qp_base.context).iovas.Translate(local);
  // Only the peer knows how long its region is.
  const auto remote = [](const auto& at) {
    return RemoteBuffer{at.remote_addr, UINT64_MAX, at.rkey};
  };

  const auto& atomic = wr.wr.atomic;
  switch (wr.opcode) {
    case IBV_WR_SEND_WITH_IMM:
      options.immediate = be32toh(wr.imm_data);
      [[fallthrough]];
    case IBV_WR_SEND:
      return ErrnoOfPost(core.Send(local, options));
    case IBV_WR_SEND_WITH_INV:
      options.invalidate_key = wr.invalidate_rkey;
      return ErrnoOfPost(core.Send(local, options));
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      options.immediate = be32toh(wr.imm_data);
      [[fallthrough]];
    case IBV_WR_RDMA_WRITE:
      return ErrnoOfPost(core.Write(local, remote(wr.wr.rdma), options));
    case IBV_WR_DRIVER1:  // §10.7.
      options.immediate = be32toh(wr.imm_data);
      [[fallthrough]];
    case IBV_WR_RDMA_READ:
      // An empty read needs no key, and waits for the writes before it.
      return ErrnoOfPost(
          core.Read(IsUcxFlush(wr) ? local.first(0) : local, remote(wr.wr.rdma), options));
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      return ErrnoOfPost(core.FetchAdd(local[0], remote(atomic), atomic.compare_add, options));
    default:
      return ErrnoOfPost(
          core.CompareSwap(local[0], remote(atomic), atomic.compare_add, atomic.swap, options));
  }
}

// ---- Datagrams

int CheckRequest(const DatagramQp& qp, const ibv_send_wr& wr) {
  if (wr.opcode != IBV_WR_SEND && wr.opcode != IBV_WR_SEND_WITH_IMM) {
    return Refuse(EINVAL, "UD has only sends, with or without an immediate");
  }
  if (wr.wr.ud.ah == nullptr || wr.wr.ud.ah->pd != qp.qp_base.pd) {
    return Refuse(EINVAL, "a datagram needs an address handle of its QP's PD");
  }
  return CheckPayload(qp, wr);
}

int PostRequest(DatagramQp& qp, const ibv_send_wr& wr, bool more) {
  // A request cannot name a Q_Key with this bit, and gets its QP's instead.
  constexpr uint32_t kControlledQKey = 1U << 31;
  const auto& [ah, qp_number, q_key] = wr.wr.ud;
  Destination to = static_cast<const Ah*>(ah)->destination;
  to.qp_number = qp_number & kQpNumberMask;
  to.q_key = (q_key & kControlledQKey) != 0 ? qp.q_key.load() : q_key;
  if (qp.peers_to_check > 0) {
    --qp.peers_to_check;
    ExplainAbsentLoopbackPeer(ContextOf(qp.qp_base.context), to);
  }

  RequestOptions options = OptionsOf(qp, wr, more);
  if (wr.opcode == IBV_WR_SEND_WITH_IMM) options.immediate = be32toh(wr.imm_data);
  LocalBuffers buffers(wr.sg_list, wr.num_sge);
  if (!options.inline_data) ContextOf(qp.qp_base.context).iovas.Translate(buffers.list());
  return ErrnoOfPost(qp.core->Send(buffers.list(), to, options));
}

// ---- Lists of requests

// Leaves `wr` at the first that was not posted. It checks the next request before it posts this
// one, so that `more` is set only if another post does follow.
template <typename Typed>
int PostChain(Typed& qp, ibv_send_wr*& wr) {
  const std::lock_guard hold(qp.sending);
  int error = CheckSending(qp.state_for_posts());
  if (error == 0 && wr != nullptr) error = CheckRequest(qp, *wr);
  for (; error == 0 && wr != nullptr; wr = wr->next) {
    if (wr->next != nullptr) error = CheckRequest(qp, *wr->next);
    if (const int refused = PostRequest(qp, *wr, wr->next != nullptr && error == 0)) return refused;
    ContextOf(qp.qp_base.context).run.Leave(sysfs::Mark::kPosted);
  }
  return error;
}

template <typename Typed>
int PostAll(Typed& qp, std::span<const ibv_send_wr> requests) {
  const std::lock_guard hold(qp.sending);
  if (const int error = CheckSending(qp.state_for_posts())) return error;
  for (const ibv_send_wr& wr : requests) {
    if (const int error = CheckRequest(qp, wr)) return error;
  }
  // Nobody else can post while we hold the lock, so the free slots can only increase.
  if (requests.size() > 1 && requests.size() > qp.core->send_room()) return ENOMEM;
  for (const ibv_send_wr& wr : requests) {
    if (const int error = PostRequest(qp, wr, &wr != &requests.back())) return error;
    ContextOf(qp.qp_base.context).run.Leave(sysfs::Mark::kPosted);
  }
  return 0;
}

int PostSend(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad_wr) {
  const int error = DataCall("ibv_post_send", ContextOf(qp->context), [&] {
    return WithType(Qp::Of(qp), [&](auto& self) { return PostChain(self, wr); });
  });
  if (error != 0 && bad_wr != nullptr) *bad_wr = wr;
  return error;
}

// ---- Receives

// Leaves `wr` at the first that was not posted.
template <typename Queue>
int PostReceives(Context& context, Queue& queue, uint32_t max_sge, ibv_recv_wr*& wr) {
  for (; wr != nullptr; wr = wr->next) {
    if (const int error = CheckSges(wr->num_sge, max_sge)) return error;
    LocalBuffers buffers(wr->sg_list, wr->num_sge);
    context.iovas.Translate(buffers.list());
    const ReceiveOptions options = {.id = wr->wr_id, .defer_errors = true};
    if (const int error = ErrnoOfPost(queue.Receive(buffers.list(), options))) return error;
  }
  return 0;
}

int PostRecv(ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  Context& context = ContextOf(qp->context);
  const int error = DataCall("ibv_post_recv", context, [&] {
    if (qp->srq != nullptr) return Refuse(EINVAL, "the QP takes its receives from an SRQ");
    return WithType(Qp::Of(qp), [&](auto& self) {
      const std::lock_guard hold(self.receiving);
      if (self.state_for_posts() == IBV_QPS_RESET) return Refuse(EINVAL, "the QP is in RESET");
      return PostReceives(context, *self.core, self.cap.max_recv_sge, wr);
    });
  });
  if (error != 0 && bad_wr != nullptr) *bad_wr = wr;
  return error;
}

int PostSrqRecv(ibv_srq* srq, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  Context& context = ContextOf(srq->context);
  Srq& self = *static_cast<Srq*>(srq);
  const int error = DataCall("ibv_post_srq_recv", context,
                             [&] { return PostReceives(context, *self.core, self.max_sge, wr); });
  if (error != 0 && bad_wr != nullptr) *bad_wr = wr;
  return error;
}

}  // namespace

int PostWhole(Qp& qp, std::span<const ibv_send_wr> requests) {
  return WithType(qp, [&](auto& self) { return PostAll(self, requests); });
}

void InstallPosting(Context& context) {
  context.context.ops.post_send = PostSend;
  context.context.ops.post_recv = PostRecv;
  context.context.ops.post_srq_recv = PostSrqRecv;
}

}  // namespace metaroce::verbs
