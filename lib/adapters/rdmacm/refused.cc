// The calls that exist only so that programs link.

#include <rdma/rdma_cma.h>
#include <rdma/rsocket.h>

#include <cerrno>

#include "lib/adapters/rdmacm/abi.h"

namespace {

int Refuse() {
  errno = EOPNOTSUPP;
  return -1;
}

}  // namespace

// MetaRoCE has no multicast.
int rdma_join_multicast(rdma_cm_id*, sockaddr*, void*) { return Refuse(); }
int rdma_join_multicast_ex(rdma_cm_id*, rdma_cm_join_mc_attr_ex*, void*) { return Refuse(); }
int rdma_leave_multicast(rdma_cm_id*, sockaddr*) { return Refuse(); }

// It makes up for a lost ready message, and TCP loses none.
int rdma_notify(rdma_cm_id*, ibv_event_type) { return Refuse(); }

// Enhanced connection establishment carries a NIC vendor's options.
int rdma_set_local_ece(rdma_cm_id*, ibv_ece*) { return Refuse(); }
int rdma_get_remote_ece(rdma_cm_id*, ibv_ece*) { return Refuse(); }
int rdma_reject_ece(rdma_cm_id*, const void*, uint8_t) { return Refuse(); }

int rsocket(int, int, int) { return Refuse(); }
int rbind(int, const sockaddr*, socklen_t) { return Refuse(); }
int rlisten(int, int) { return Refuse(); }
int raccept(int, sockaddr*, socklen_t*) { return Refuse(); }
int rconnect(int, const sockaddr*, socklen_t) { return Refuse(); }
int rshutdown(int, int) { return Refuse(); }
int rclose(int) { return Refuse(); }
ssize_t rrecv(int, void*, size_t, int) { return Refuse(); }
ssize_t rrecvfrom(int, void*, size_t, int, sockaddr*, socklen_t*) { return Refuse(); }
ssize_t rrecvmsg(int, msghdr*, int) { return Refuse(); }
ssize_t rsend(int, const void*, size_t, int) { return Refuse(); }
ssize_t rsendto(int, const void*, size_t, int, const sockaddr*, socklen_t) { return Refuse(); }
ssize_t rsendmsg(int, const msghdr*, int) { return Refuse(); }
ssize_t rread(int, void*, size_t) { return Refuse(); }
ssize_t rreadv(int, const iovec*, int) { return Refuse(); }
ssize_t rwrite(int, const void*, size_t) { return Refuse(); }
ssize_t rwritev(int, const iovec*, int) { return Refuse(); }
int rpoll(pollfd*, nfds_t, int) { return Refuse(); }
int rselect(int, fd_set*, fd_set*, fd_set*, timeval*) { return Refuse(); }
int rgetpeername(int, sockaddr*, socklen_t*) { return Refuse(); }
int rgetsockname(int, sockaddr*, socklen_t*) { return Refuse(); }
int rsetsockopt(int, int, int, const void*, socklen_t) { return Refuse(); }
int rgetsockopt(int, int, int, void*, socklen_t*) { return Refuse(); }
int rfcntl(int, int, ...) { return Refuse(); }
off_t riomap(int, void*, size_t, int, int, off_t) { return Refuse(); }
int riounmap(int, void*, size_t) { return Refuse(); }
size_t riowrite(int, const void*, size_t, off_t, int) { return Refuse(); }
int repoll_create(int) { return Refuse(); }
int repoll_ctl(int, int, int, epoll_event*) { return Refuse(); }
int repoll_wait(int, epoll_event*, int, int) { return Refuse(); }
