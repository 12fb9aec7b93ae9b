// ibv_modify_qp(): the state machine of an RC QP, and what chapter 10 makes of its attributes.

#include <algorithm>
#include <array>
#include <chrono>

#include "base/net/ip_address.h"
#include "lib/adapters/verbs/context.h"
#include "lib/adapters/verbs/loopback_peer.h"
#include "lib/adapters/verbs/queue_pair.h"

namespace metaroce::verbs {
namespace {

using std::chrono::microseconds;

constexpr uint8_t kMaxRetries = 7;
constexpr uint8_t kMaxTimerCode = 31;
// A PSN has 24 bits (§10.3). A program may set higher ones, which a NIC would ignore.
constexpr uint32_t kPsnMask = 0xffffff;

constexpr int kPsns = IBV_QP_SQ_PSN | IBV_QP_RQ_PSN;
constexpr int kLocal = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
constexpr int kWhileSending =
    IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER | IBV_QP_PATH_MIG_STATE;

struct Transition {
  ibv_qp_state from;
  ibv_qp_state to;
  int required = 0;
  int optional = 0;
};

// RTR needs IBV_QP_AV too, unless it came in INIT (§10.8).
constexpr std::array<Transition, 5> kTransitions = {{
    {IBV_QPS_RESET, IBV_QPS_INIT, kLocal},
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, kLocal | IBV_QP_AV},
    {IBV_QPS_INIT, IBV_QPS_RTR,
     IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
         IBV_QP_MIN_RNR_TIMER,
     IBV_QP_AV | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
    {IBV_QPS_RTR, IBV_QPS_RTS,
     IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
     kWhileSending},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, kWhileSending},
}};

const char* NameOf(ibv_qp_state state) {
  constexpr std::array kNames = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
  return state < kNames.size() ? kNames[state] : "an unknown state";
}

// One call's arguments. Only the fields in the mask may be read.
struct Change {
  const ibv_qp_attr& attr;
  int mask;

  bool Has(int attributes) const { return (mask & attributes) != 0; }
};

// ---- Checking

int CheckSupport(const Change& change) {
  if (change.Has(IBV_QP_EN_SQD_ASYNC_NOTIFY) ||
      (change.Has(IBV_QP_STATE) && change.attr.qp_state == IBV_QPS_SQD)) {
    return Refuse(EOPNOTSUPP, "there is no SQD state");
  }
  if (change.Has(IBV_QP_ALT_PATH) ||
      (change.Has(IBV_QP_PATH_MIG_STATE) && change.attr.path_mig_state != IBV_MIG_MIGRATED)) {
    return Refuse(EOPNOTSUPP, "there is no alternate path; a QP uses all planes, and fails over");
  }
  if (change.Has(IBV_QP_RATE_LIMIT | IBV_QP_CAP)) {
    return Refuse(EOPNOTSUPP, "a QP has no rate limit, and cannot be resized");
  }
  return 0;
}

int CheckValues(const Qp& qp, const Change& change) {
  const ibv_qp_attr& attr = change.attr;
  if (change.Has(IBV_QP_CUR_STATE) && attr.cur_qp_state != qp.state()) {
    return Refuse(EINVAL, "cur_qp_state is wrong: the QP is in %s", NameOf(qp.state()));
  }
  if ((change.Has(IBV_QP_PORT) && attr.port_num != kPort) ||
      (change.Has(IBV_QP_PKEY_INDEX) && attr.pkey_index != 0)) {
    return Refuse(EINVAL, "there is only port 1, with P_Key index 0");
  }
  if (change.Has(IBV_QP_PATH_MTU) && (attr.path_mtu < IBV_MTU_256 || attr.path_mtu > kMtu8192)) {
    return Refuse(EINVAL, "path_mtu must be from 1, for 256 bytes, to 6, for 8192");
  }
  if ((change.Has(IBV_QP_TIMEOUT) && attr.timeout > kMaxTimerCode) ||
      (change.Has(IBV_QP_MIN_RNR_TIMER) && attr.min_rnr_timer > kMaxTimerCode)) {
    return Refuse(EINVAL, "timeout and min_rnr_timer are at most %d", kMaxTimerCode);
  }
  if (change.Has(IBV_QP_MAX_QP_RD_ATOMIC) && attr.max_rd_atomic > kMaxReads) {
    return Refuse(EINVAL, "max_qp_init_rd_atom is %u", kMaxReads);
  }
  const uint32_t incoming = MaxIncomingReads(ContextOf(qp.qp_base.context));
  if (change.Has(IBV_QP_MAX_DEST_RD_ATOMIC) && attr.max_dest_rd_atomic > incoming) {
    return Refuse(EINVAL, "max_qp_rd_atom is %u", incoming);
  }
  return 0;
}

int CheckTransition(ibv_qp_state from, ibv_qp_state to, int mask) {
  const auto found = std::ranges::find_if(
      kTransitions, [&](const Transition& each) { return each.from == from && each.to == to; });
  const bool stops = to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET);
  if (!stops && found == kTransitions.end()) {
    return Refuse(EINVAL, "a QP cannot go from %s to %s", NameOf(from), NameOf(to));
  }
  const Transition transition = stops ? Transition{from, to} : *found;
  const int missing = transition.required & ~mask;
  const int extra = mask & ~(transition.required | transition.optional | IBV_QP_STATE);
  if (missing == 0 && extra == 0) return 0;
  return Refuse(EINVAL, "from %s to %s, the mask lacks %#x and must not have %#x", NameOf(from),
                NameOf(to), missing, extra);
}

// ---- Attributes

// Applies a change to the attributes that all tags share. NICs take retry counts above 7, and
// libfabric passes 15.
ibv_qp_attr Merged(ibv_qp_attr merged, const Change& change) {
  const ibv_qp_attr& attr = change.attr;
  if (change.Has(IBV_QP_ACCESS_FLAGS)) merged.qp_access_flags = attr.qp_access_flags;
  if (change.Has(IBV_QP_PORT)) merged.port_num = attr.port_num;
  if (change.Has(IBV_QP_AV)) merged.ah_attr = attr.ah_attr;
  if (change.Has(IBV_QP_PATH_MTU)) merged.path_mtu = attr.path_mtu;
  if (change.Has(IBV_QP_DEST_QPN)) merged.dest_qp_num = attr.dest_qp_num & kQpNumberMask;
  if (change.Has(IBV_QP_MAX_DEST_RD_ATOMIC)) merged.max_dest_rd_atomic = attr.max_dest_rd_atomic;
  if (change.Has(IBV_QP_MAX_QP_RD_ATOMIC)) merged.max_rd_atomic = attr.max_rd_atomic;
  if (change.Has(IBV_QP_MIN_RNR_TIMER)) merged.min_rnr_timer = attr.min_rnr_timer;
  if (change.Has(IBV_QP_TIMEOUT)) merged.timeout = attr.timeout;
  if (change.Has(IBV_QP_RETRY_CNT)) merged.retry_cnt = std::min(attr.retry_cnt, kMaxRetries);
  if (change.Has(IBV_QP_RNR_RETRY)) merged.rnr_retry = std::min(attr.rnr_retry, kMaxRetries);
  return merged;
}

// 10, 20, 30, 40, 60, 80, 120 µs and so on, with 0 for the longest.
Duration RnrTimer(uint8_t code) {
  if (code == 1) return microseconds(10);
  const int step = code == 0 ? kMaxTimerCode + 1 : code;
  return microseconds((step % 2 == 0 ? 10 : 15) << step / 2);
}

Adjustment AdjustmentFor(const ibv_qp_attr& attr, ibv_qp_state state) {
  constexpr Duration kLongestBackoff = microseconds(163'840);  // §8.5.6.
  // A receiver in software may be descheduled for longer than a NIC would wait.
  constexpr Duration kLeastRnrWait = std::chrono::milliseconds(100);

  const Duration rnr_timer = RnrTimer(attr.min_rnr_timer);
  Adjustment adjustment = {.brnr_backoff = std::min(rnr_timer, kLongestBackoff),
                           .remote_access = RemoteAccessOf(attr.qp_access_flags)};
  if (state != IBV_QPS_RTS) return adjustment;
  adjustment.ack_timeout =
      attr.timeout == 0 ? kEndlessAckTimeout : Duration(int64_t{4096} << attr.timeout);  // §10.4.
  adjustment.retry_count = attr.retry_cnt;
  adjustment.brnr_timeout = attr.rnr_retry == kMaxRetries
                                ? Duration::zero()
                                : std::max(kLeastRnrWait, (attr.rnr_retry + 1) * rnr_timer);
  adjustment.max_reads = std::max<uint32_t>(attr.max_rd_atomic, 1);
  return adjustment;
}

// ---- Transitions

int SetPsns(Qp& qp, const Change& change) {
  absl::Status status;
  if (change.Has(IBV_QP_RQ_PSN)) {
    status.Update(qp.core->SetFirstReceived(FirstMessageOf(change.attr.rq_psn & kPsnMask)));
  }
  if (change.Has(IBV_QP_SQ_PSN)) {
    status.Update(qp.core->SetFirstSent(FirstMessageOf(change.attr.sq_psn & kPsnMask)));
  }
  return status.ok() ? 0 : Refuse(status);
}

void RecordPsns(Qp& qp, const Change& change) {
  if (change.Has(IBV_QP_RQ_PSN)) qp.rq_psn = change.attr.rq_psn & kPsnMask;
  if (change.Has(IBV_QP_SQ_PSN)) qp.sq_psn = change.attr.sq_psn & kPsnMask;
}

// A program can only name powers of two. One that names the largest that the planes carry gets all
// that they do carry, unless the setting `mtu` asks for no more.
uint32_t MtuLimit(const Device& device, ibv_mtu path_mtu) {
  const uint32_t asked = BytesOf(path_mtu);
  if (asked < device.max_mtu()) return asked;
  return std::max(device.max_mtu(), device.config().transport.mtu);
}

int Connect(Qp& qp, const ibv_qp_attr& attr, const AddressVectors& addresses, uint32_t rq_psn) {
  const FirstMessage first = FirstMessageOf(rq_psn & kPsnMask);
  Contact contact = {.paths = addresses.Paths(),
                     .qp_number = attr.dest_qp_num,
                     .mtu = MtuLimit(*ContextOf(qp.qp_base.context).core, attr.path_mtu),
                     .first_msn = first.msn,
                     .first_csn = first.csn};
  if (contact.paths.empty()) return Refuse(EINVAL, "RTR needs a source and a destination GID");
  if (attr.ah_attr.grh.traffic_class != 0) contact.dscp = attr.ah_attr.grh.traffic_class >> 2;
  if (const absl::Status status = qp.pair->Discover(contact); !status.ok()) {
    // The planes are at fault, and programs report only "failed to modify QP".
    Log(LogLevel::kError, "QP 0x%06x cannot connect: %s", qp.qp_base.qp_num,
        std::string(status.message()).c_str());
    return ErrnoOf(status);
  }
  ExplainAbsentLoopbackPeer(ContextOf(qp.qp_base.context), contact);

  Log(LogLevel::kInfo, "QP 0x%06x connects to QP 0x%06x at %s; path MTU %u, GID pairs %zu",
      qp.qp_base.qp_num, contact.qp_number, FormatIpAddress(contact.paths[0].host).c_str(),
      BytesOf(attr.path_mtu), contact.paths.size());
  return 0;
}

// To INIT, RTR or RTS. If it fails halfway nothing is undone, since a retry sets the same values.
int Advance(Qp& qp, ibv_qp_state to, const Change& change) {
  Connection& connection = *qp.connection;
  const auto unmade = [](const auto& entry) { return entry.second->core == nullptr; };
  if (std::ranges::any_of(connection.tags, unmade)) {
    if (const int error = Remake(qp)) return error;
  }
  const ibv_qp_attr attr = Merged(connection.attr, change);
  AddressVectors addresses = connection.addresses;
  if (change.Has(IBV_QP_AV)) {
    const std::vector<uint8_t>& planes = ContextOf(qp.qp_base.context).gid_planes;
    if (const int error = addresses.Add(attr.ah_attr, planes)) return error;
  }
  if (const int error = SetPsns(qp, change)) return error;
  if (to != IBV_QPS_INIT) {
    const absl::Status status = qp.pair->Adjust(AdjustmentFor(attr, to));
    if (!status.ok()) return Refuse(status);
  }
  if (to == IBV_QPS_RTR) {
    if (const int error = Connect(qp, attr, addresses, change.attr.rq_psn)) return error;
  }
  RecordPsns(qp, change);
  connection.attr = attr;
  connection.addresses = std::move(addresses);
  connection.phase = to;
  return 0;
}

int Reset(Qp& first) {
  Connection& connection = *first.connection;
  connection.attr = {};
  connection.addresses = {};
  for (const auto& [number, qp] : connection.tags) qp->sq_psn = qp->rq_psn = 0;
  return Remake(first);
}

int Abort(Qp& qp) {
  AsyncEvents& events = ContextOf(qp.qp_base.context).events;
  if (qp.tag() != 0) {
    qp.core->AbortTag();
    events.OnAborted(qp);
    return 0;
  }
  qp.pair->Abort();
  for (const auto& [number, tag] : qp.connection->tags) events.OnAborted(*tag);
  return 0;
}

// A tag other than 0 has only its PSNs to set, and no state transitions (§10.6.3). A program that
// brings it up like any QP passes the shared attributes too. They are ignored: tag 0 sets them.
int ConfigureTag(Qp& qp, const Change& change) {
  const ibv_qp_state state = qp.state();
  if (!change.Has(IBV_QP_STATE)) {
    if (change.Has(~kPsns)) return Refuse(EINVAL, "a tag has only its PSNs to itself");
  } else if (change.attr.qp_state < IBV_QPS_INIT || change.attr.qp_state > IBV_QPS_RTS) {
    return Refuse(EINVAL, "a tag cannot go to %s by itself", NameOf(change.attr.qp_state));
  }
  if ((change.Has(IBV_QP_RQ_PSN) && state >= IBV_QPS_RTR) ||
      (change.Has(IBV_QP_SQ_PSN) && state >= IBV_QPS_RTS)) {
    return Refuse(EINVAL, "a tag's rq_psn must come before RTR, and its sq_psn before RTS");
  }
  if (qp.core != nullptr) {
    if (const int error = SetPsns(qp, change)) return error;
  }
  RecordPsns(qp, change);
  return 0;
}

int Modify(Qp& qp, const Change& change) {
  if (const int error = CheckSupport(change)) return error;
  if (const int error = CheckValues(qp, change)) return error;
  const ibv_qp_state from = qp.state();
  const ibv_qp_state to = change.Has(IBV_QP_STATE) ? change.attr.qp_state : from;
  Log(LogLevel::kDebug, "QP 0x%06x from %s to %s with mask %#x", qp.qp_base.qp_num, NameOf(from),
      NameOf(to), change.mask);
  if (qp.tag() != 0 && to != IBV_QPS_ERR) return ConfigureTag(qp, change);
  if (const int error = CheckTransition(from, to, change.mask)) return error;
  if (to == IBV_QPS_RESET) return Reset(qp);
  return to == IBV_QPS_ERR ? Abort(qp) : Advance(qp, to, change);
}

}  // namespace

extern "C" int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  return ControlCall(__func__, qp, [&](Context& context) {
    Qp& self = Qp::Of(qp);
    const std::lock_guard hold(context.control);
    const int error = Modify(self, {*attr, attr_mask});
    for (const auto& [number, tag] : self.connection->tags) tag->qp_base.state = tag->state();
    return error;
  });
}

}  // namespace metaroce::verbs
