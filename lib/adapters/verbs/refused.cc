// The unsupported calls, each failing in its own convention. verbs.h itself refuses those whose
// function pointer in the context is null, and exports.cmake generates stubs for the rest.

#include <infiniband/verbs.h>

#include "lib/adapters/verbs/call.h"

namespace metaroce::verbs {
namespace {

constexpr char kNoDatagrams[] = "there are no UD QPs";
constexpr char kNoSharing[] = "objects cannot be shared between processes";
constexpr char kNoEce[] = "there are no options for ECE to negotiate";

int Lack(const char* name, const char* why) {
  return Shielded(name, [&] { return Refuse(EOPNOTSUPP, "%s", why); });
}

std::nullptr_t LackObject(const char* name, const char* why) {
  Lack(name, why);
  return nullptr;
}

}  // namespace

extern "C" {

ibv_ah* ibv_create_ah(ibv_pd*, ibv_ah_attr*) { return LackObject(__func__, kNoDatagrams); }
ibv_ah* ibv_create_ah_from_wc(ibv_pd*, ibv_wc*, ibv_grh*, uint8_t) {
  return LackObject(__func__, kNoDatagrams);
}
int ibv_init_ah_from_wc(ibv_context*, uint8_t, ibv_wc*, ibv_grh*, ibv_ah_attr*) {
  return MinusOneIf(Lack(__func__, kNoDatagrams));
}
int ibv_destroy_ah(ibv_ah*) { return Lack(__func__, kNoDatagrams); }
int ibv_attach_mcast(ibv_qp*, const ibv_gid*, uint16_t) { return Lack(__func__, kNoDatagrams); }
int ibv_detach_mcast(ibv_qp*, const ibv_gid*, uint16_t) { return Lack(__func__, kNoDatagrams); }

int ibv_resolve_eth_l2_from_gid(ibv_context*, ibv_ah_attr*, uint8_t[ETHERNET_LL_SIZE], uint16_t*) {
  return -Lack(__func__, "the kernel resolves the addresses of UDP packets");
}

ibv_context* ibv_import_device(int) { return LackObject(__func__, kNoSharing); }
ibv_pd* ibv_import_pd(ibv_context*, uint32_t) { return LackObject(__func__, kNoSharing); }
ibv_mr* ibv_import_mr(ibv_pd*, uint32_t) { return LackObject(__func__, kNoSharing); }
ibv_dm* ibv_import_dm(ibv_context*, uint32_t) { return LackObject(__func__, kNoSharing); }

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd*, uint64_t, size_t, uint64_t, int, int) {
  return LackObject(__func__, "a region must be memory that the processor can reach");
}

// Of its error codes, only this one says that the region is still valid.
int ibv_rereg_mr(ibv_mr*, int, ibv_pd*, void*, size_t, int) {
  Lack(__func__, "deregister the region and register it again");
  return IBV_REREG_MR_ERR_INPUT;
}

int ibv_set_ece(ibv_qp*, ibv_ece*) { return Lack(__func__, kNoEce); }
int ibv_query_ece(ibv_qp*, ibv_ece*) { return Lack(__func__, kNoEce); }

}  // extern "C"

}  // namespace metaroce::verbs
