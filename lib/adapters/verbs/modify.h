// What ibv_modify_qp() shares with each type of QP.

#ifndef METAROCE_LIB_ADAPTERS_VERBS_MODIFY_H_
#define METAROCE_LIB_ADAPTERS_VERBS_MODIFY_H_

#include <infiniband/verbs.h>

#include <cstdint>

namespace metaroce::verbs {

inline constexpr uint8_t kMaxTimerCode = 31;
// A PSN has 24 bits (§10.3). A program may set higher ones, which a NIC would ignore.
inline constexpr uint32_t kPsnMask = 0xffffff;

// One call's arguments. Only the fields in the mask may be read.
struct Change {
  const ibv_qp_attr& attr;
  int mask;

  bool Has(int attributes) const { return (mask & attributes) != 0; }
};

const char* NameOf(ibv_qp_state state);

// Whether a QP of that type may make the transition with that mask. Returns 0 or an errno value.
int CheckTransition(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to, int mask);

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_MODIFY_H_
