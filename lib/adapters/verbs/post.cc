// Work requests. A mistake that a NIC's driver would catch fails the post itself. Any other, such
// as a bad key, gives an error completion.

#include <endian.h>

#include "absl/container/inlined_vector.h"
#include "lib/adapters/verbs/connected_qp.h"
#include "lib/adapters/verbs/context.h"
#include "lib/adapters/verbs/datagram_qp.h"
#include "lib/adapters/verbs/loopback_peer.h"
#include "lib/adapters/verbs/objects.h"
#include "lib/adapters/verbs/windows.h"

namespace metaroce::verbs {
namespace {

// Of the requests that are posted under one lock.
constexpr size_t kLongestList = 32;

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

bool IsAboutWindow(const ibv_send_wr& wr) {
  return wr.opcode == IBV_WR_LOCAL_INV || wr.opcode == IBV_WR_BIND_MW;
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

// `wr` has passed CheckRequest(), and is not about a window. If it has several buffers, the result
// points to `buffers`.
WorkRequest RequestOf(const ConnectedQp& qp, const ibv_send_wr& wr, LocalBuffers& buffers,
                      bool more) {
  const std::span<LocalBuffer> local = buffers.list();
  if (!IsInline(wr)) ContextOf(qp.qp_base.context).iovas.Translate(local);
  // Only the peer knows how long its region is.
  const auto remote = [](const auto& at) {
    return RemoteBuffer{at.remote_addr, UINT64_MAX, at.rkey};
  };
  WorkRequest request = {
      .local = KeptBuffers::Borrow(local.size() == 1 ? Buffers(local[0]) : Buffers(local)),
      .options = OptionsOf(qp, wr, more)};

  const auto& atomic = wr.wr.atomic;
  switch (wr.opcode) {
    case IBV_WR_SEND_WITH_IMM:
      request.options.immediate = be32toh(wr.imm_data);
      [[fallthrough]];
    case IBV_WR_SEND:
      break;
    case IBV_WR_SEND_WITH_INV:
      request.options.invalidate_key = wr.invalidate_rkey;
      break;
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      request.options.immediate = be32toh(wr.imm_data);
      [[fallthrough]];
    case IBV_WR_RDMA_WRITE:
      request.operation = Operation::kWrite;
      request.remote = remote(wr.wr.rdma);
      break;
    case IBV_WR_DRIVER1:  // §10.7.
      request.options.immediate = be32toh(wr.imm_data);
      [[fallthrough]];
    case IBV_WR_RDMA_READ:
      request.operation = Operation::kRead;
      request.remote = remote(wr.wr.rdma);
      // An empty read needs no key, and waits for the writes before it.
      if (IsUcxFlush(wr)) request.local = {};
      break;
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      request.operation = Operation::kFetchAdd;
      request.remote = remote(atomic);
      request.swap_or_add = atomic.compare_add;
      break;
    default:
      request.operation = Operation::kCompareSwap;
      request.remote = remote(atomic);
      request.swap_or_add = atomic.swap;
      request.compare = atomic.compare_add;
  }
  return request;
}

// `wr` must have passed CheckRequest().
int PostRequest(ConnectedQp& qp, const ibv_send_wr& wr, bool more) {
  if (IsAboutWindow(wr)) return PostWindowRequest(qp, wr, OptionsOf(qp, wr, more));
  LocalBuffers buffers(wr.sg_list, wr.num_sge);
  const WorkRequest request = RequestOf(qp, wr, buffers, more);
  return ErrnoOfPost(qp.core->Post({&request, 1}));
}

// Posts the first requests of a chain of `count` in lists, and advances both arguments past them.
// It stops at one that must go by itself: it is the only one left, has several buffers, or is about
// a window. Returns false if the core has refused a list, which may yet begin with good requests.
bool PostInLists(ConnectedQp& qp, ibv_send_wr*& wr, size_t& count) {
  const auto fits_a_list = [](const ibv_send_wr& one) {
    return !IsAboutWindow(one) && one.num_sge <= 1;
  };
  while (count > 1 && fits_a_list(*wr)) {
    absl::InlinedVector<WorkRequest, kLongestList> list;
    ibv_send_wr* next = wr;
    for (; list.size() < std::min(count, kLongestList) && fits_a_list(*next); next = next->next) {
      LocalBuffers buffers(next->sg_list, next->num_sge);
      list.push_back(RequestOf(qp, *next, buffers, list.size() + 1 < count));
    }
    if (!qp.core->Post(list).ok()) return false;
    wr = next;
    count -= list.size();
  }
  return true;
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

// How many requests, from `wr` on, pass their checks. `error` is that of the next, if there is one.
template <typename Typed>
size_t CountValid(const Typed& qp, const ibv_send_wr* wr, int& error) {
  size_t count = 0;
  for (error = CheckSending(qp.state_for_posts()); error == 0 && wr != nullptr; wr = wr->next) {
    error = CheckRequest(qp, *wr);
    if (error == 0) ++count;
  }
  return count;
}

// Posts `count` valid requests. Leaves `wr` at the first that was not posted.
template <typename Typed>
int PostValid(Typed& qp, ibv_send_wr*& wr, size_t count) {
  const ibv_send_wr* const first = wr;
  int error = 0;
  for ([[maybe_unused]] bool lists = true; count > 0; --count, wr = wr->next) {
    if constexpr (std::is_same_v<Typed, ConnectedQp>) lists = lists && PostInLists(qp, wr, count);
    if (count == 0) break;
    error = PostRequest(qp, *wr, count > 1);
    if (error != 0) break;
  }
  if (wr != first) ContextOf(qp.qp_base.context).run.Leave(sysfs::Mark::kPosted);
  return error;
}

template <typename Typed>
int PostChain(Typed& qp, ibv_send_wr*& wr) {
  const std::lock_guard hold(qp.sending);
  int invalid = 0;
  const int refused = PostValid(qp, wr, CountValid(qp, wr, invalid));
  return refused != 0 ? refused : invalid;
}

template <typename Typed>
int PostAll(Typed& qp, ibv_send_wr* wr) {
  const std::lock_guard hold(qp.sending);
  int invalid = 0;
  const size_t count = CountValid(qp, wr, invalid);
  if (invalid != 0) return invalid;
  // Nobody else can post while we hold the lock, so the free slots can only increase.
  if (count > 1 && count > qp.core->send_room()) return ENOMEM;
  return PostValid(qp, wr, count);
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

int PostWhole(Qp& qp, ibv_send_wr* chain) {
  return WithType(qp, [&](auto& self) { return PostAll(self, chain); });
}

void InstallPosting(Context& context) {
  context.context.ops.post_send = PostSend;
  context.context.ops.post_recv = PostRecv;
  context.context.ops.post_srq_recv = PostSrqRecv;
}

}  // namespace metaroce::verbs
