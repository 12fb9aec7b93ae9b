// ibv_modify_qp(): the state machine of each type of QP, and the values that attributes may have.

#include "lib/adapters/verbs/modify.h"

#include <algorithm>
#include <array>
#include <span>

#include "lib/adapters/verbs/context.h"
#include "lib/adapters/verbs/queue_pair.h"

namespace metaroce::verbs {
namespace {

struct Transition {
  ibv_qp_state from;
  ibv_qp_state to;
  int required = 0;
  int optional = 0;
};

constexpr int kLocal = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
constexpr int kPeer = IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
// RTR needs IBV_QP_AV too, unless it came in INIT (§10.8).
constexpr int kWithPeer = IBV_QP_AV | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX;
constexpr int kWhileSending = IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PATH_MIG_STATE;

constexpr std::array<Transition, 5> kRcTransitions = {{
    {IBV_QPS_RESET, IBV_QPS_INIT, kLocal},
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, kLocal | IBV_QP_AV},
    {IBV_QPS_INIT, IBV_QPS_RTR, kPeer | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
     kWithPeer},
    {IBV_QPS_RTR, IBV_QPS_RTS,
     IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
     kWhileSending | IBV_QP_MIN_RNR_TIMER},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, kWhileSending | IBV_QP_MIN_RNR_TIMER},
}};

constexpr std::array<Transition, 5> kUcTransitions = {{
    {IBV_QPS_RESET, IBV_QPS_INIT, kLocal},
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, kLocal | IBV_QP_AV},
    {IBV_QPS_INIT, IBV_QPS_RTR, kPeer, kWithPeer},
    {IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, kWhileSending},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, kWhileSending},
}};

constexpr std::array<Transition, 6> kUdTransitions = {{
    {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
    {IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_QKEY},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY},
    {IBV_QPS_SQE, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY},
}};

std::span<const Transition> TransitionsOf(ibv_qp_type type) {
  if (type == IBV_QPT_UD) return kUdTransitions;
  return type == IBV_QPT_UC ? kUcTransitions : kRcTransitions;
}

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

int Modify(Qp& qp, const Change& change) {
  if (const int error = CheckSupport(change)) return error;
  if (const int error = CheckValues(qp, change)) return error;
  const ibv_qp_state from = qp.state();
  const ibv_qp_state to = change.Has(IBV_QP_STATE) ? change.attr.qp_state : from;
  Log(LogLevel::kDebug, "QP 0x%06x from %s to %s with mask %#x", qp.qp_base.qp_num, NameOf(from),
      NameOf(to), change.mask);
  return qp.Modify(to, change);
}

}  // namespace

const char* NameOf(ibv_qp_state state) {
  constexpr std::array kNames = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
  return state < kNames.size() ? kNames[state] : "an unknown state";
}

int CheckTransition(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to, int mask) {
  const std::span<const Transition> transitions = TransitionsOf(type);
  const auto found = std::ranges::find_if(
      transitions, [&](const Transition& each) { return each.from == from && each.to == to; });
  const bool stops = to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET);
  if (!stops && found == transitions.end()) {
    return Refuse(EINVAL, "a QP cannot go from %s to %s", NameOf(from), NameOf(to));
  }
  const Transition transition = stops ? Transition{from, to} : *found;
  const int missing = transition.required & ~mask;
  const int extra = mask & ~(transition.required | transition.optional | IBV_QP_STATE);
  if (missing == 0 && extra == 0) return 0;
  return Refuse(EINVAL, "from %s to %s, the mask lacks %#x and must not have %#x", NameOf(from),
                NameOf(to), missing, extra);
}

extern "C" int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  return ControlCall(__func__, qp, [&](Context& context) {
    Qp& self = Qp::Of(qp);
    const std::lock_guard hold(context.control);
    const int error = Modify(self, {*attr, attr_mask});
    qp->state = self.state();
    return error;
  });
}

}  // namespace metaroce::verbs
