// Work requests. A mistake that a NIC's driver would catch fails the post itself. Any other, such
// as a bad key, gives an error completion.

#include <endian.h>

#include "lib/adapters/verbs/context.h"
#include "lib/adapters/verbs/objects.h"
#include "lib/adapters/verbs/queue_pair.h"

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

int CheckRequest(const Qp& qp, const ibv_send_wr& wr) {
  if (const int error = CheckSges(wr.num_sge, qp.cap.max_send_sge)) return error;
  const bool inline_data = (wr.send_flags & IBV_SEND_INLINE) != 0;
  switch (wr.opcode) {
    case IBV_WR_SEND:
    case IBV_WR_SEND_WITH_IMM:
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return inline_data ? CheckInline(qp, wr) : 0;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      if (wr.num_sge != 1) return Refuse(EINVAL, "an atomic takes one buffer");
      [[fallthrough]];
    case IBV_WR_RDMA_READ:
    case IBV_WR_DRIVER1:
      return inline_data ? Refuse(EINVAL, "only a send or a write can be inline") : 0;
    default:
      return Refuse(EOPNOTSUPP, "there is no opcode %d here", wr.opcode);
  }
}

int CheckSending(const Qp& qp) {
  const ibv_qp_state state = qp.state();
  if (state == IBV_QPS_RTS || state == IBV_QPS_ERR) return 0;
  return Refuse(EINVAL, "the QP has not reached RTS");
}

// `wr` must have passed CheckRequest().
int PostRequest(Qp& qp, const ibv_send_wr& wr, bool more) {
  RequestOptions options = {.id = wr.wr_id,
                            .signalled = qp.signals_all || (wr.send_flags & IBV_SEND_SIGNALED) != 0,
                            .inline_data = (wr.send_flags & IBV_SEND_INLINE) != 0,
                            .fence = (wr.send_flags & IBV_SEND_FENCE) != 0,
                            .more = more,
                            .solicited = (wr.send_flags & IBV_SEND_SOLICITED) != 0,
                            .defer_errors = true};
  LocalBuffers buffers(wr.sg_list, wr.num_sge);
  const std::span<LocalBuffer> local = buffers.list();
  if (!options.inline_data) ContextOf(qp.qp_base.context).iovas.Translate(local);
  // Only the peer knows how long its region is.
  const auto remote = [](const auto& at) {
    return RemoteBuffer{at.remote_addr, UINT64_MAX, at.rkey};
  };

  Tag& core = *qp.core;
  const auto& atomic = wr.wr.atomic;
  switch (wr.opcode) {
    case IBV_WR_SEND_WITH_IMM:
      options.immediate = be32toh(wr.imm_data);
      [[fallthrough]];
    case IBV_WR_SEND:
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
      return ErrnoOfPost(core.Read(local, remote(wr.wr.rdma), options));
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      return ErrnoOfPost(core.FetchAdd(local[0], remote(atomic), atomic.compare_add, options));
    default:
      return ErrnoOfPost(
          core.CompareSwap(local[0], remote(atomic), atomic.compare_add, atomic.swap, options));
  }
}

// Leaves `wr` at the first that was not posted. It checks the next request before it posts this
// one, so that `more` is set only if another post does follow.
int PostChain(Qp& qp, ibv_send_wr*& wr) {
  const std::lock_guard hold(qp.sending);
  int error = CheckSending(qp);
  if (error == 0 && wr != nullptr) error = CheckRequest(qp, *wr);
  for (; error == 0 && wr != nullptr; wr = wr->next) {
    if (wr->next != nullptr) error = CheckRequest(qp, *wr->next);
    if (const int refused = PostRequest(qp, *wr, wr->next != nullptr && error == 0)) return refused;
  }
  return error;
}

int PostSend(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad_wr) {
  const int error =
      DataCall("ibv_post_send", ContextOf(qp->context), [&] { return PostChain(Qp::Of(qp), wr); });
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
    Qp& self = Qp::Of(qp);
    const std::lock_guard hold(self.receiving);
    if (self.state() == IBV_QPS_RESET) return Refuse(EINVAL, "the QP is in RESET");
    return PostReceives(context, *self.core, self.cap.max_recv_sge, wr);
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
  const std::lock_guard hold(qp.sending);
  if (const int error = CheckSending(qp)) return error;
  for (const ibv_send_wr& wr : requests) {
    if (const int error = CheckRequest(qp, wr)) return error;
  }
  // Nobody else can post while we hold the lock, so the free slots can only increase.
  if (requests.size() > 1 && requests.size() > qp.core->send_room()) return ENOMEM;
  for (const ibv_send_wr& wr : requests) {
    if (const int error = PostRequest(qp, wr, &wr != &requests.back())) return error;
  }
  return 0;
}

void InstallPosting(Context& context) {
  context.context.ops.post_send = PostSend;
  context.context.ops.post_recv = PostRecv;
  context.context.ops.post_srq_recv = PostSrqRecv;
}

}  // namespace metaroce::verbs
