// What QPs of every type have. The rest is in a ConnectedQp or a DatagramQp.

#ifndef METAROCE_LIB_ADAPTERS_VERBS_QUEUE_PAIR_H_
#define METAROCE_LIB_ADAPTERS_VERBS_QUEUE_PAIR_H_

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>

#include "lib/adapters/verbs/abi.h"
#include "lib/adapters/verbs/batch.h"
#include "metaroce/queue_pair.h"

namespace metaroce::verbs {

inline constexpr uint32_t kQpNumberMask = 0xffffff;

constexpr uint32_t VerbsNumber(uint32_t qp_number, uint8_t tag) {
  return uint32_t{tag} << 24 | qp_number;
}

// §10.5.
constexpr uint32_t BytesOf(ibv_mtu mtu) { return 128U << mtu; }
inline constexpr auto kMtu8192 = static_cast<ibv_mtu>(IBV_MTU_4096 + 1);

struct Change;

struct Qp : Extensible<ibv_qp_ex> {
  // An ibv_qp is the first member of an ibv_qp_ex.
  static Qp& Of(ibv_qp* qp) { return *static_cast<Qp*>(reinterpret_cast<ibv_qp_ex*>(qp)); }
  ibv_qp* verbs() { return &qp_base; }

  explicit Qp(ibv_qp_type qp_type) : type(qp_type) {}
  Qp(const Qp&) = delete;
  Qp& operator=(const Qp&) = delete;
  virtual ~Qp() = default;

  // These three need the context's `control`.
  virtual ibv_qp_state state() const = 0;
  // All but the state and `cap`.
  virtual ibv_qp_attr Attributes() const = 0;
  // The values in `change` have been checked, and the transition has not. Returns 0 or errno.
  virtual int Modify(ibv_qp_state to, const Change& change) = 0;
  // Whether no other tag has failed with this one. It is asked once for each failure.
  virtual bool IsFirstToFail() { return true; }

  uint8_t tag() const { return qp_base.qp_num >> 24; }
  // For the core's object behind it.
  QueuePairOptions CoreOptions() const;
  // `phase` is RESET, INIT, RTR or RTS.
  ibv_qp_state StateIn(ibv_qp_state phase) const {
    return failed && phase != IBV_QPS_RESET ? IBV_QPS_ERR : phase;
  }

  const ibv_qp_type type;  // A program can change the one in `qp_base`.
  ibv_qp_cap cap = {};
  bool signals_all = false;
  std::atomic<bool> failed = false;
  std::unique_ptr<Batch> batch;  // If it was made for the ibv_wr_* calls.

  // A post holds one, and the change to RESET takes both before it replaces the core's object.
  std::mutex sending;
  std::mutex receiving;
};

// Call once the core's object is gone. After RESET or destroy, NICs leave none in the CQs.
void DiscardCompletions(const ibv_qp& qp);

// Posts all of a chain or none. Returns 0 or an errno value.
int PostWhole(Qp& qp, ibv_send_wr* chain);

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_QUEUE_PAIR_H_
