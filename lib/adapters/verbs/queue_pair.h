// An ibv_qp is one tag of a connection (§10.6). Most programs only ever have tag 0.

#ifndef METAROCE_LIB_ADAPTERS_VERBS_QUEUE_PAIR_H_
#define METAROCE_LIB_ADAPTERS_VERBS_QUEUE_PAIR_H_

#include <infiniband/verbs.h>

#include <atomic>
#include <bitset>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include <span>
#include "lib/adapters/verbs/abi.h"
#include "lib/adapters/verbs/address_vectors.h"
#include "lib/adapters/verbs/batch.h"
#include "metaroce/queue_pair.h"

namespace metaroce::verbs {

inline constexpr uint32_t kQpNumberMask = 0xffffff;

constexpr uint32_t VerbsNumber(uint32_t qp_number, uint8_t tag) {
  return uint32_t{tag} << 24 | qp_number;
}

// §10.3.
constexpr FirstMessage FirstMessageOf(uint32_t psn) {
  return {.msn = static_cast<uint16_t>(psn), .csn = static_cast<uint16_t>(psn >> 16)};
}

// §10.5.
constexpr uint32_t BytesOf(ibv_mtu mtu) { return 128U << mtu; }
inline constexpr auto kMtu8192 = static_cast<ibv_mtu>(IBV_MTU_4096 + 1);

struct Qp;

// What the tags of a QP share.
struct Connection {
  std::map<uint8_t, Qp*> tags;
  // The core allows each tag number once in the life of a QP, so reusing one takes Remake().
  std::bitset<256> tags_used;
  // RESET, INIT, RTR or RTS. ERR is kept for each tag, in Qp::failed.
  std::atomic<ibv_qp_state> phase = IBV_QPS_RESET;
  std::atomic<bool> failure_logged = false;
  ibv_qp_attr attr = {};
  AddressVectors addresses;
};

struct Qp : Extensible<ibv_qp_ex> {
  // An ibv_qp is the first member of an ibv_qp_ex.
  static Qp& Of(ibv_qp* qp) { return *static_cast<Qp*>(reinterpret_cast<ibv_qp_ex*>(qp)); }
  ibv_qp* verbs() { return &qp_base; }

  Qp() = default;
  Qp(const Qp&) = delete;
  Qp& operator=(const Qp&) = delete;
  ~Qp();

  uint8_t tag() const { return qp_base.qp_num >> 24; }
  ibv_qp_state state() const {
    const ibv_qp_state phase = connection->phase;
    return failed && phase != IBV_QPS_RESET ? IBV_QPS_ERR : phase;
  }

  std::shared_ptr<Connection> connection;
  ibv_qp_cap cap = {};
  bool signals_all = false;
  uint32_t sq_psn = 0;
  uint32_t rq_psn = 0;
  std::atomic<bool> failed = false;
  std::unique_ptr<Batch> batch;  // If it was made for the ibv_wr_* calls.

  // A post holds one, and the change to RESET takes both before it replaces what follows.
  std::mutex sending;
  std::mutex receiving;
  std::optional<QueuePair> pair;  // Of tag 0.
  std::optional<Tag> further_tag;
  Tag* core = nullptr;  // One of those two. In RESET it is null if it could not be made again.
};

// Given tag 0, drops the pending work of all its QP's tags without completions, and recreates the
// core's objects with the same number. The QP is then in RESET. Returns 0 or an errno value.
int Remake(Qp& first);

// Posts all of them or none, ignoring their `next`. Returns 0 or an errno value.
int PostWhole(Qp& qp, std::span<const ibv_send_wr> requests);

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_QUEUE_PAIR_H_
