#include "providers/dpdk/pool.h"

#include <rte_errno.h>
#include <rte_mbuf_pool_ops.h>

#include <string_view>

#include "absl/strings/str_cat.h"

namespace metaroce::dpdk {

absl::StatusOr<rte_mempool*> FindOrMakePool(const std::string& name, uint32_t count, uint32_t bytes,
                                            int socket) {
  const std::string full_name = absl::StrCat("mr_", name, "_", count, "_", bytes);
  rte_mempool* pool = rte_mempool_lookup(full_name.c_str());
  const auto make = [&](const char* operations, int where) {
    if (pool != nullptr) return;
    pool = rte_pktmbuf_pool_create_by_ops(full_name.c_str(), count, 0, 0,
                                          RTE_PKTMBUF_HEADROOM + bytes, where, operations);
  };
  for (const int where : {socket, SOCKET_ID_ANY}) {
    // Any thread may drive a device, and only lcores have a pool's cache. A stack does the same
    // job: it hands out the buffer that was used last, and is still in the CPU's cache.
    if (std::string_view(rte_mbuf_best_mempool_ops()) == "ring_mp_mc") make("stack", where);
    make(nullptr, where);
  }
  if (pool != nullptr) return pool;
  return absl::ResourceExhaustedError(absl::StrCat(
      "DPDK cannot make ", count, " packet buffers, ", (count * bytes >> 20) + 1,
      " MiB: ", rte_strerror(rte_errno),
      "; reserve more huge pages and raise `ulimit -l`, or with --no-huge raise -m in dpdk_args"));
}

}  // namespace metaroce::dpdk
