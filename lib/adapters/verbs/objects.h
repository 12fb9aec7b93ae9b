// Our state for each verbs object other than the QP. `users` counts the objects that
// must be destroyed first.

#ifndef METAROCE_LIB_ADAPTERS_VERBS_OBJECTS_H_
#define METAROCE_LIB_ADAPTERS_VERBS_OBJECTS_H_

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>

#include "lib/adapters/verbs/abi.h"
#include "lib/adapters/verbs/event_queue.h"
#include "lib/adapters/verbs/memory.h"
#include "metaroce/protection_domain.h"

namespace metaroce::verbs {

struct Pd : ibv_pd {
  Pd(const ibv_pd& base, ProtectionDomain domain) : ibv_pd(base), core(std::move(domain)) {}

  ProtectionDomain core;
  uint32_t users = 0;
};

struct Mr : ibv_mr {
  std::optional<MemoryRegion> core;
  RegionAttributes attributes;
};

struct Mw : ibv_mw {
  Mw(const ibv_mw& base, MemoryWindow window) : ibv_mw(base), core(std::move(window)) {}

  MemoryWindow core;
};

struct Ah : ibv_ah {
  Destination destination;  // Each request adds the QP number and the Q_Key.
};

// Its users are in `refcnt`.
struct Channel : ibv_comp_channel {
  EventQueue events;
};

// An ibv_cq is the start of an ibv_cq_ex.
struct Cq : Extensible<ibv_cq_ex> {
  static Cq& Of(ibv_cq* cq) { return *static_cast<Cq*>(reinterpret_cast<ibv_cq_ex*>(cq)); }
  ibv_cq* verbs() { return ibv_cq_ex_to_cq(this); }

  std::optional<CompletionQueue> core;
  uint32_t users = 0;
  uint8_t datagram_level = 0;
  // The latest poll found nothing, and no event has come since.
  std::atomic<bool> seen_empty = false;
  // Held from ibv_start_poll() to ibv_end_poll().
  std::mutex polling;
  ibv_wc current = {};
  Time current_time = {};
};

struct Srq : ibv_srq {
  std::optional<SharedReceiveQueue> core;
  uint32_t users = 0;
  uint32_t max_wr = 0;
  uint32_t max_sge = 0;
  std::atomic<uint32_t> limit = 0;  // Its event clears it.
};

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_OBJECTS_H_
