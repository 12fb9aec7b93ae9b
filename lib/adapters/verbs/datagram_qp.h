#ifndef METAROCE_LIB_ADAPTERS_VERBS_DATAGRAM_QP_H_
#define METAROCE_LIB_ADAPTERS_VERBS_DATAGRAM_QP_H_

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <optional>

#include "lib/adapters/verbs/queue_pair.h"
#include "metaroce/datagram_queue_pair.h"

namespace metaroce::verbs {

// A UD QP.
struct DatagramQp final : Qp {
  DatagramQp() : Qp(IBV_QPT_UD) {}
  ~DatagramQp() override;

  // Gives it its number. Returns 0 or an errno value.
  int Begin();

  ibv_qp_state state() const override;
  ibv_qp_attr Attributes() const override;
  int Modify(ibv_qp_state to, const Change& change) override;

  // SQE counts as RTS, since the core flushes what is posted then.
  ibv_qp_state state_for_posts() const { return StateIn(phase); }

  std::atomic<ibv_qp_state> phase = IBV_QPS_RESET;  // RESET, INIT, RTR or RTS.
  std::atomic<uint32_t> q_key = 0;
  uint32_t peers_to_check = 16;           // Of its first datagrams. Under `sending`.
  uint32_t sq_psn = 0;                    // Only for ibv_query_qp().
  std::optional<DatagramQueuePair> core;  // In RESET it is empty if it could not be made again.
};

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_DATAGRAM_QP_H_
