// The unsupported calls whose reason is worth logging. verbs.h itself refuses those whose function
// pointer in the context is null, and exports.txt says how the rest fail.

#include "lib/adapters/verbs/refused.h"

#include <infiniband/verbs.h>

#include "lib/adapters/verbs/call.h"

namespace metaroce::verbs {
namespace {

constexpr char kNoMulticast[] = "there is no multicast";
constexpr char kNoSharing[] = "objects cannot be shared between processes";
constexpr char kNoEce[] = "there are no options for ECE to negotiate";

std::nullptr_t NoObject(const char* name, const char* why) {
  Lack(name, why);
  return nullptr;
}

}  // namespace

int Lack(const char* name, const char* why) {
  return Shielded(name, [&] { return Refuse(EOPNOTSUPP, "%s", why); });
}

extern "C" {

int ibv_attach_mcast(ibv_qp*, const ibv_gid*, uint16_t) { return Lack(__func__, kNoMulticast); }
int ibv_detach_mcast(ibv_qp*, const ibv_gid*, uint16_t) { return Lack(__func__, kNoMulticast); }

int ibv_resolve_eth_l2_from_gid(ibv_context*, ibv_ah_attr*, uint8_t[ETHERNET_LL_SIZE], uint16_t*) {
  return -Lack(__func__, "the kernel resolves the addresses of UDP packets");
}

ibv_context* ibv_import_device(int) { return NoObject(__func__, kNoSharing); }
ibv_pd* ibv_import_pd(ibv_context*, uint32_t) { return NoObject(__func__, kNoSharing); }
ibv_mr* ibv_import_mr(ibv_pd*, uint32_t) { return NoObject(__func__, kNoSharing); }
ibv_dm* ibv_import_dm(ibv_context*, uint32_t) { return NoObject(__func__, kNoSharing); }

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd*, uint64_t, size_t, uint64_t, int, int) {
  return NoObject(__func__, "a region must be memory that the processor can reach");
}

int ibv_set_ece(ibv_qp*, ibv_ece*) { return Lack(__func__, kNoEce); }
int ibv_query_ece(ibv_qp*, ibv_ece*) { return Lack(__func__, kNoEce); }

}  // extern "C"

}  // namespace metaroce::verbs
