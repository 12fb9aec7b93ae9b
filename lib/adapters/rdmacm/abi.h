// What rdma-core added to librdmacm after version 39. The headers that build us may lack it.

#ifndef METAROCE_LIB_ADAPTERS_RDMACM_ABI_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_ABI_H_

#include <rdma/rdma_cma.h>
#include <sys/epoll.h>

#include <bit>
#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
int rdma_resolve_addrinfo(rdma_cm_id* id, const char* node, const char* service,
                          const rdma_addrinfo* hints);
int rdma_query_addrinfo(rdma_cm_id* id, rdma_addrinfo** info);
int rdma_write_cm_event(rdma_cm_id* id, rdma_cm_event_type event, int status, uint64_t arg);
int repoll_create(int flags);
int repoll_ctl(int epfd, int op, int fd, epoll_event* event);
int repoll_wait(int epfd, epoll_event* events, int maxevents, int timeout);
}
// NOLINTEND(readability-identifier-naming)

namespace metaroce::cm {

inline constexpr int kAskSubnetAdministrator = 0x10;  // RAI_SA

// These lie outside the range of an older rdma_cm_event_type, so types are handled as numbers.
inline constexpr int kEventAddrinfoResolved = 16;
inline constexpr int kEventUser = 18;

inline int NumberOf(const rdma_cm_event_type& type) { return std::bit_cast<int>(type); }
const char* EventName(int type);

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_ABI_H_
