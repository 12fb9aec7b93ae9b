#include "lib/adapters/verbs/datagram_qp.h"

#include <utility>

#include "lib/adapters/verbs/context.h"
#include "lib/adapters/verbs/modify.h"
#include "lib/adapters/verbs/objects.h"

namespace metaroce::verbs {
namespace {

int MakeDatagramCore(DatagramQp& qp, std::optional<uint32_t> number) {
  QueuePairOptions options = qp.CoreOptions();
  options.number = number;
  options.max_send_bytes = BytesOf(ActiveMtu(ContextOf(qp.qp_base.context)));
  auto core = static_cast<Pd*>(qp.qp_base.pd)
                  ->core.CreateDatagramQueuePair(*Cq::Of(qp.qp_base.send_cq).core, options);
  if (!core.ok()) return Refuse(core.status());
  qp.core = *std::move(core);
  return 0;
}

// Drops the pending work without completions.
int Reset(DatagramQp& qp) {
  qp.phase = IBV_QPS_RESET;
  {
    const std::scoped_lock hold(qp.sending, qp.receiving);
    qp.core.reset();
  }
  DiscardCompletions(qp.qp_base);
  qp.failed = false;
  qp.q_key = qp.sq_psn = 0;
  return MakeDatagramCore(qp, qp.qp_base.qp_num);
}

// To INIT, RTR or RTS.
int Advance(DatagramQp& qp, ibv_qp_state from, ibv_qp_state to, const Change& change) {
  if (!qp.core) {
    if (const int error = Reset(qp)) return error;
  }
  if (change.Has(IBV_QP_QKEY)) qp.q_key = change.attr.qkey;
  if (change.Has(IBV_QP_SQ_PSN)) qp.sq_psn = change.attr.sq_psn & kPsnMask;
  if (to != IBV_QPS_INIT) qp.core->Accept(qp.q_key);
  if (from == IBV_QPS_SQE) qp.core->ResumeSending();
  qp.phase = to;
  return 0;
}

}  // namespace

DatagramQp::~DatagramQp() { ContextOf(qp_base.context).events.Unwatch(*this); }

int DatagramQp::Begin() {
  if (const int error = MakeDatagramCore(*this, std::nullopt)) return error;
  qp_base.qp_num = core->number();
  return 0;
}

ibv_qp_state DatagramQp::state() const {
  const bool stopped = phase == IBV_QPS_RTS && core->sending_stopped();
  return StateIn(stopped ? IBV_QPS_SQE : phase.load());
}

ibv_qp_attr DatagramQp::Attributes() const {
  ibv_qp_attr attr = {};
  attr.path_mtu = ActiveMtu(ContextOf(qp_base.context));
  attr.qkey = q_key;
  attr.sq_psn = sq_psn;
  attr.port_num = phase == IBV_QPS_RESET ? 0 : kPort;
  return attr;
}

int DatagramQp::Modify(ibv_qp_state to, const Change& change) {
  const ibv_qp_state from = state();
  if (const int error = CheckTransition(type, from, to, change.mask)) return error;
  if (to == IBV_QPS_ERR) {
    core->Abort();
    ContextOf(qp_base.context).events.OnAborted(*this);
    return 0;
  }
  return to == IBV_QPS_RESET ? Reset(*this) : Advance(*this, from, to, change);
}

}  // namespace metaroce::verbs
