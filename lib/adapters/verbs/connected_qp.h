// An RC or UC QP is one tag of a connection (§10.6). Most programs only ever have tag 0.

#ifndef METAROCE_LIB_ADAPTERS_VERBS_CONNECTED_QP_H_
#define METAROCE_LIB_ADAPTERS_VERBS_CONNECTED_QP_H_

#include <infiniband/verbs.h>

#include <atomic>
#include <bitset>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "lib/adapters/verbs/address_vectors.h"
#include "lib/adapters/verbs/queue_pair.h"

namespace metaroce::verbs {

struct ConnectedQp;

// What the tags of a QP share.
struct Connection {
  std::map<uint8_t, ConnectedQp*> tags;
  // The core allows each tag number once in the life of a QP, so reusing one remakes them all.
  std::bitset<256> tags_used;
  // RESET, INIT, RTR or RTS. ERR is kept for each tag, in Qp::failed.
  std::atomic<ibv_qp_state> phase = IBV_QPS_RESET;
  std::atomic<bool> failure_logged = false;
  ibv_qp_attr attr = {};
  AddressVectors addresses;
};

struct ConnectedQp final : Qp {
  using Qp::Qp;
  ~ConnectedQp() override;

  // One of these gives it its number: a new connection's, or that of a further tag of `first`.
  // Each returns 0 or an errno value.
  int Begin();
  int Join(ConnectedQp& first, uint32_t qp_num);

  ibv_qp_state state() const override { return state_for_posts(); }
  ibv_qp_attr Attributes() const override;
  int Modify(ibv_qp_state to, const Change& change) override;
  bool IsFirstToFail() override { return !connection->failure_logged.exchange(true); }

  ibv_qp_state state_for_posts() const { return StateIn(connection->phase); }
  bool reliable() const { return type != IBV_QPT_UC; }

  std::shared_ptr<Connection> connection;
  uint32_t sq_psn = 0;
  uint32_t rq_psn = 0;
  std::optional<QueuePair> pair;  // Of tag 0.
  std::optional<Tag> further_tag;
  Tag* core = nullptr;  // One of those two. In RESET it is null if it could not be made again.
};

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_CONNECTED_QP_H_
