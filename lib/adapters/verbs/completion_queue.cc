// Completion queues, plain and extended, and their channels.

#include <endian.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>

#include "base/net/ip_address.h"
#include "base/process/errors.h"
#include "lib/adapters/verbs/context.h"
#include "lib/adapters/verbs/objects.h"
#include "lib/adapters/verbs/queue_pair.h"

namespace metaroce::verbs {
namespace {

ibv_wc_status StatusOf(const Completion& completion) {
  switch (completion.status) {
    case CompletionStatus::kSuccess:
      return IBV_WC_SUCCESS;
    case CompletionStatus::kFlushed:
    case CompletionStatus::kCompleteFlushed:
      return IBV_WC_WR_FLUSH_ERR;
    case CompletionStatus::kLocalProtectionError:
      return IBV_WC_LOC_PROT_ERR;
    case CompletionStatus::kLocalLengthError:
      return IBV_WC_LOC_LEN_ERR;
    case CompletionStatus::kInvalidationError:
      return IBV_WC_LOC_ACCESS_ERR;
    case CompletionStatus::kRemoteAccessError:
      return completion.operation == Operation::kReceive ? IBV_WC_LOC_ACCESS_ERR
                                                         : IBV_WC_REM_ACCESS_ERR;
    case CompletionStatus::kRemoteInvalidRequest:
      return IBV_WC_REM_INV_REQ_ERR;
    case CompletionStatus::kRemoteOperationError:
      return IBV_WC_REM_OP_ERR;
    case CompletionStatus::kPeerUnreachable:
    case CompletionStatus::kPeerNotReady:
      return IBV_WC_RETRY_EXC_ERR;
    case CompletionStatus::kPeerHasNoReceive:
      return IBV_WC_RNR_RETRY_EXC_ERR;
    case CompletionStatus::kTimedOut:
      return IBV_WC_RESP_TIMEOUT_ERR;
    case CompletionStatus::kWindowError:
      return IBV_WC_MW_BIND_ERR;
  }
  return IBV_WC_GENERAL_ERR;
}

ibv_wc_opcode OpcodeOf(Operation operation) {
  switch (operation) {
    case Operation::kWrite:
      return IBV_WC_RDMA_WRITE;
    case Operation::kRead:
      return IBV_WC_RDMA_READ;
    case Operation::kFetchAdd:
      return IBV_WC_FETCH_ADD;
    case Operation::kCompareSwap:
      return IBV_WC_COMP_SWAP;
    case Operation::kBind:
      return IBV_WC_BIND_MW;
    case Operation::kInvalidate:
      return IBV_WC_LOCAL_INV;
    case Operation::kReceive:
      return IBV_WC_RECV;
    case Operation::kReceiveWrite:
      return IBV_WC_RECV_RDMA_WITH_IMM;
    case Operation::kReceiveRead:
      return IBV_WC_DRIVER1;  // §10.7.
    default:
      return IBV_WC_SEND;
  }
}

// RoCE has no service level. Mellanox's NICs put the kind of a datagram's GRH there, and older UCX
// drops each one over IPv4 that lacks it. On planes of both versions, UCX takes IPv4.
uint8_t DatagramLevel(const Device& device) {
  constexpr uint8_t kIpv4Header = 2;
  const auto is_ipv4 = [](const Endpoint& plane) { return IsIpv4(plane.host); };
  return std::ranges::any_of(device.endpoints(), is_ipv4) ? kIpv4Header : 0;
}

void Convert(const Cq& cq, const Completion& completion, ibv_wc& wc) {
  wc = {};
  wc.wr_id = completion.id;
  wc.status = StatusOf(completion);
  if (!completion.ok() && wc.status != IBV_WC_WR_FLUSH_ERR) {
    Log(LogLevel::kInfo, "a request of QP 0x%06x failed: %s", completion.qp_number,
        std::string(completion.cause.message()).c_str());
  }
  wc.opcode = OpcodeOf(completion.operation);
  wc.byte_len = static_cast<uint32_t>(completion.bytes);
  wc.qp_num = VerbsNumber(completion.qp_number, completion.tag);
  if ((wc.opcode & IBV_WC_RECV) == 0) return;
  if (completion.immediate) {
    wc.imm_data = htobe32(*completion.immediate);
    wc.wc_flags = IBV_WC_WITH_IMM;
  } else if (completion.invalidated_key) {
    wc.invalidated_rkey = *completion.invalidated_key;
    wc.wc_flags = IBV_WC_WITH_INV;
  }
  if (completion.source_qp_number != 0) {
    wc.src_qp = completion.source_qp_number;
    wc.wc_flags |= IBV_WC_GRH;
    wc.sl = cq.datagram_level;
  }
}

// Calls `take` with each of up to `most` completions. Returns how many, or a negated errno value.
template <typename Take>
int Poll(Cq& cq, size_t most, Take take) {
  size_t count = 0;
  const int error = DataCall("ibv_poll_cq", ContextOf(cq.context), [&] {
    std::array<Completion, 16> chunk;
    while (count < most) {
      const size_t wanted = std::min(chunk.size(), most - count);
      const absl::StatusOr<size_t> taken = cq.core->Poll({chunk.data(), wanted});
      if (!taken.ok()) return ErrnoOf(taken.status());
      for (size_t i = 0; i < *taken; ++i) take(chunk[i]);
      count += *taken;
      if (*taken < wanted) break;
    }
    return 0;
  });
  if (cq.channel != nullptr) cq.seen_empty.store(count == 0, std::memory_order_relaxed);
  return count > 0 ? static_cast<int>(count) : -error;
}

int PollCq(ibv_cq* cq, int count, ibv_wc* out) {
  if (count < 0) return -EINVAL;
  Cq& self = Cq::Of(cq);
  return Poll(self, count, [&](const Completion& each) { Convert(self, each, *out++); });
}

void RaiseEvent(Cq& cq) {
  cq.seen_empty = false;
  static_cast<Channel*>(cq.channel)->events.Push({cq.verbs()});
}

// UCX sleeps after this without polling again, since Mellanox's NICs also raise the event for a
// completion that came after the last poll. So do we, if that poll found nothing.
int RequestNotification(ibv_cq* cq, int solicited_only) {
  Cq& self = Cq::Of(cq);
  return DataCall("ibv_req_notify_cq", ContextOf(self.context), [&] {
    self.core->RequestNotification(solicited_only != 0 ? Notify::kSolicited : Notify::kAny,
                                   self.seen_empty);
    return 0;
  });
}

// ---- Polling with ibv_start_poll()

int NextPoll(ibv_cq_ex* cq) {
  Cq& self = *static_cast<Cq*>(cq);
  const int count = Poll(self, 1, [&](const Completion& completion) {
    Convert(self, completion, self.current);
    self.current_time = completion.time;
  });
  if (count <= 0) return count == 0 ? ENOENT : -count;
  self.wr_id = self.current.wr_id;
  self.status = self.current.status;
  return 0;
}

void EndPoll(ibv_cq_ex* cq) { static_cast<Cq*>(cq)->polling.unlock(); }

int StartPoll(ibv_cq_ex* cq, ibv_poll_cq_attr* attr) {
  if (ContextOf(cq->context).home.inherited()) return ENODEV;
  if (attr != nullptr && attr->comp_mask != 0) return EINVAL;
  static_cast<Cq*>(cq)->polling.lock();
  const int error = NextPoll(cq);
  if (error != 0) EndPoll(cq);
  return error;
}

const ibv_wc& Current(ibv_cq_ex* cq) { return static_cast<Cq*>(cq)->current; }

uint64_t Timestamp(ibv_cq_ex* cq) {
  return static_cast<Cq*>(cq)->current_time.time_since_epoch().count();
}

uint64_t WallclockTimestamp(ibv_cq_ex* cq) {
  const Duration age = std::chrono::steady_clock::now() - static_cast<Cq*>(cq)->current_time;
  return Duration(std::chrono::system_clock::now().time_since_epoch() - age).count();
}

void InstallPolling(Cq& self) {
  self.start_poll = StartPoll;
  self.next_poll = NextPoll;
  self.end_poll = EndPoll;
  self.read_opcode = [](ibv_cq_ex* cq) { return Current(cq).opcode; };
  self.read_vendor_err = [](ibv_cq_ex* cq) { return Current(cq).vendor_err; };
  self.read_byte_len = [](ibv_cq_ex* cq) { return Current(cq).byte_len; };
  self.read_imm_data = [](ibv_cq_ex* cq) { return Current(cq).imm_data; };
  self.read_qp_num = [](ibv_cq_ex* cq) { return Current(cq).qp_num; };
  self.read_src_qp = [](ibv_cq_ex* cq) { return Current(cq).src_qp; };
  self.read_wc_flags = [](ibv_cq_ex* cq) { return Current(cq).wc_flags; };
  self.read_slid = [](ibv_cq_ex* cq) { return uint32_t{Current(cq).slid}; };
  self.read_sl = [](ibv_cq_ex* cq) { return Current(cq).sl; };
  self.read_dlid_path_bits = [](ibv_cq_ex* cq) { return Current(cq).dlid_path_bits; };
  self.read_completion_ts = Timestamp;
  self.read_completion_wallclock_ns = WallclockTimestamp;
}

// ---- Creation

constexpr uint64_t kTimestamps =
    IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;

int CheckSize(uint32_t entries) {
  if (entries >= 1 && entries <= kMaxCqEntries) return 0;
  return Refuse(EINVAL, "cqe must be from 1 to %u", kMaxCqEntries);
}

// NICs round the size up like this, and programs rely on it unknowingly. For example,
// `ib_send_lat -e` asks for 1 entry, and needs 2 as soon as a reply overtakes an ack.
uint32_t CapacityFor(uint32_t entries) { return std::bit_ceil(std::max(entries, 2U) + 1) - 1; }

int CheckAttributes(const Context& context, const ibv_cq_init_attr_ex& attr) {
  const uint32_t flags = (attr.comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ? attr.flags : 0;
  if ((attr.comp_mask & ~IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ||
      (flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED) != 0) {
    return Refuse(EOPNOTSUPP, "of the options, only IBV_CREATE_CQ_ATTR_SINGLE_THREADED is taken");
  }
  if ((attr.wc_flags & ~(uint64_t{IBV_WC_STANDARD_FLAGS} | kTimestamps)) != 0) {
    return Refuse(EOPNOTSUPP, "completions have only IBV_WC_STANDARD_FLAGS and the timestamps");
  }
  if (attr.comp_vector >= context.core->max_shards()) {
    return Refuse(EINVAL, "comp_vector must be below num_comp_vectors, which is %u",
                  context.core->max_shards());
  }
  if (attr.channel != nullptr) {
    if (const int error = CheckOwn(context, attr.channel)) return error;
  }
  return CheckSize(attr.cqe);
}

Cq* Create(const char* name, ibv_context* owner, const ibv_cq_init_attr_ex& attr) {
  return CreateCall<Cq>(name, owner, [&](Context& context, Cq*& result) {
    if (const int error = CheckAttributes(context, attr)) return error;
    if (context.cqs.size() == kMaxCqs) return Refuse(ENOMEM, "max_cq is %u", kMaxCqs);
    auto cq = std::make_unique<Cq>();
    CompletionQueueOptions options = {.capacity = CapacityFor(attr.cqe),
                                      .id = reinterpret_cast<uintptr_t>(cq->verbs()),
                                      .shard = attr.comp_vector,
                                      .timestamps = (attr.wc_flags & kTimestamps) != 0};
    auto* const channel = static_cast<Channel*>(attr.channel);
    if (channel != nullptr) {
      options.on_notification = [object = cq.get()] { RaiseEvent(*object); };
    }
    absl::StatusOr<CompletionQueue> core = context.core->CreateCompletionQueue(options);
    if (!core.ok()) return Refuse(core.status());
    cq->core = *std::move(core);
    cq->context = &context.context;
    cq->channel = channel;
    cq->datagram_level = DatagramLevel(*context.core);
    cq->cq_context = attr.cq_context;
    cq->handle = context.next_handle++;
    cq->cqe = static_cast<int>(options.capacity);
    InstallPolling(*cq);
    result = context.cqs.Add(std::move(cq));
    if (channel != nullptr) ++channel->refcnt;
    return 0;
  });
}

}  // namespace

void InstallCompletionQueues(Context& context) {
  context.context.ops.poll_cq = PollCq;
  context.context.ops.req_notify_cq = RequestNotification;
  context.create_cq_ex = [](ibv_context* owner, ibv_cq_init_attr_ex* attr) -> ibv_cq_ex* {
    return Create("ibv_create_cq_ex", owner, *attr);
  };
}

extern "C" {

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int comp_vector) {
  ibv_cq_init_attr_ex attr = {};
  attr.cqe = cqe;
  attr.cq_context = cq_context;
  attr.channel = channel;
  attr.comp_vector = comp_vector;
  return ibv_cq_ex_to_cq(Create(__func__, context, attr));
}

int ibv_resize_cq(ibv_cq* cq, int cqe) {
  return ControlCall(__func__, cq, [&](Context& context) {
    Cq& self = Cq::Of(cq);
    if (const int error = CheckSize(cqe)) return error;
    const std::lock_guard hold(context.control);
    const absl::Status status = self.core->Resize(CapacityFor(cqe));
    if (!status.ok()) return Refuse(status);
    self.cqe = static_cast<int>(CapacityFor(cqe));
    return 0;
  });
}

int ibv_destroy_cq(ibv_cq* cq) {
  return DestroyCall(__func__, cq, [&](Context& context) {
    Cq& self = Cq::Of(cq);
    std::unique_lock hold(context.control);
    if (self.users > 0) return Refuse(EBUSY, "a QP still uses it");
    const std::unique_ptr<Cq> owned = context.cqs.Take(self);
    hold.unlock();
    context.events.queue().Forget(cq);
    if (auto* const channel = static_cast<Channel*>(self.channel)) {
      channel->events.Forget(cq);
      hold.lock();
      --channel->refcnt;
    }
    return 0;
  });
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return CreateCall<Channel>(__func__, context, [&](Context& self, Channel*& result) {
    auto channel = std::make_unique<Channel>();
    if (channel->events.fd() < 0) return Refuse(SystemError("make a descriptor"));
    channel->context = context;
    channel->fd = channel->events.fd();
    result = self.channels.Add(std::move(channel));
    return 0;
  });
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  return DestroyCall(__func__, channel, [&](Context& context) {
    const std::lock_guard hold(context.control);
    if (channel->refcnt > 0) return Refuse(EBUSY, "a CQ still uses it");
    context.channels.Take(*static_cast<Channel*>(channel));
    return 0;
  });
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  EventQueue& events = static_cast<Channel*>(channel)->events;
  EventQueue::Event event;
  if (AwaitEvent(__func__, ContextOf(channel->context), events, event) != 0) return -1;
  *cq = static_cast<ibv_cq*>(event.object);
  *cq_context = Cq::Of(*cq).cq_context;
  return 0;
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned int nevents) {
  const Cq& self = Cq::Of(cq);
  if (self.channel == nullptr || ContextOf(self.context).home.inherited()) return;
  static_cast<Channel*>(self.channel)->events.Acknowledge(cq, nevents);
}

}  // extern "C"

}  // namespace metaroce::verbs
