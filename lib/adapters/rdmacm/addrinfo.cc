// Name resolution. Each part of a result is allocated by itself with malloc(), because libfabric
// puts in parts of its own and leaves them for us to free.

#include <netdb.h>
#include <rdma/rdma_cma.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "lib/adapters/rdmacm/abi.h"
#include "lib/adapters/rdmacm/manager.h"
#include "lib/adapters/rdmacm/shortage.h"

namespace {

using metaroce::IsOutOfDescriptors;
using metaroce::cm::Addrinfo;
using metaroce::cm::ExplainShortage;
using metaroce::cm::Id;
using metaroce::cm::kAskSubnetAdministrator;
using metaroce::cm::kEventAddrinfoResolved;
using metaroce::cm::Manager;
using metaroce::cm::Result;
using metaroce::cm::WithId;

bool CopyAddress(const sockaddr* from, socklen_t length, sockaddr*& to, socklen_t& to_length) {
  if (from == nullptr || length == 0) return true;
  to = static_cast<sockaddr*>(std::malloc(length));
  if (to == nullptr) return false;
  std::memcpy(to, from, length);
  to_length = length;
  return true;
}

// Returns as rdma_getaddrinfo() does.
int LookUp(const char* node, const char* service, rdma_addrinfo& info) {
  const bool passive = (info.ai_flags & RAI_PASSIVE) != 0;
  addrinfo hints = {};
  if (passive) hints.ai_flags |= AI_PASSIVE;
  if ((info.ai_flags & RAI_NUMERICHOST) != 0) hints.ai_flags |= AI_NUMERICHOST;
  hints.ai_family = info.ai_family;
  hints.ai_socktype = info.ai_qp_type == IBV_QPT_UD ? SOCK_DGRAM : SOCK_STREAM;
  addrinfo* found = nullptr;
  errno = 0;
  if (const int error = getaddrinfo(node, service, &hints, &found)) {
    if (IsOutOfDescriptors(ExplainShortage(errno, "resolve a name"))) return EAI_SYSTEM;
    // libfabric reads errno whatever the code.
    if (error != EAI_SYSTEM) errno = EADDRNOTAVAIL;
    return error;
  }
  info.ai_family = found->ai_family;
  const bool copied =
      CopyAddress(found->ai_addr, found->ai_addrlen, passive ? info.ai_src_addr : info.ai_dst_addr,
                  passive ? info.ai_src_len : info.ai_dst_len);
  freeaddrinfo(found);
  return copied ? 0 : Result(ENOMEM);
}

}  // namespace

int rdma_getaddrinfo(const char* node, const char* service, const rdma_addrinfo* hints,
                     rdma_addrinfo** res) {
  const bool named = node != nullptr || service != nullptr;
  if (res == nullptr || (!named && hints == nullptr)) return Result(EINVAL);
  const rdma_addrinfo given = hints == nullptr ? rdma_addrinfo{} : *hints;
  if (given.ai_family == AF_IB) return Result(EOPNOTSUPP);

  Addrinfo info(static_cast<rdma_addrinfo*>(std::calloc(1, sizeof(rdma_addrinfo))));
  if (info == nullptr) return Result(ENOMEM);
  const bool datagrams = given.ai_qp_type == IBV_QPT_UD || given.ai_port_space == RDMA_PS_UDP ||
                         given.ai_port_space == RDMA_PS_IPOIB;
  info->ai_flags = given.ai_flags;
  info->ai_family = given.ai_family;
  info->ai_qp_type = given.ai_qp_type;
  info->ai_port_space = given.ai_port_space;
  if (given.ai_qp_type == 0) info->ai_qp_type = datagrams ? IBV_QPT_UD : IBV_QPT_RC;
  if (given.ai_port_space == 0) info->ai_port_space = datagrams ? RDMA_PS_UDP : RDMA_PS_TCP;

  if (named) {
    if (const int error = LookUp(node, service, *info)) return error;
  } else if (!CopyAddress(given.ai_dst_addr, given.ai_dst_len, info->ai_dst_addr,
                          info->ai_dst_len)) {
    return Result(ENOMEM);
  }
  if (info->ai_src_addr == nullptr &&
      !CopyAddress(given.ai_src_addr, given.ai_src_len, info->ai_src_addr, info->ai_src_len)) {
    return Result(ENOMEM);
  }
  *res = info.release();
  return 0;
}

void rdma_freeaddrinfo(rdma_addrinfo* res) {
  while (res != nullptr) {
    rdma_addrinfo* next = res->ai_next;
    std::free(res->ai_src_addr);
    std::free(res->ai_dst_addr);
    std::free(res->ai_src_canonname);
    std::free(res->ai_dst_canonname);
    std::free(res->ai_route);
    std::free(res->ai_connect);
    std::free(res);
    res = next;
  }
}

// As in rdma-core, the name is looked up before the call returns, and a failure has no event.
int rdma_resolve_addrinfo(rdma_cm_id* id, const char* node, const char* service,
                          const rdma_addrinfo* hints) {
  if (hints != nullptr && (hints->ai_flags & kAskSubnetAdministrator) != 0) {
    return Result(EOPNOTSUPP);
  }
  rdma_addrinfo* found = nullptr;
  if (rdma_getaddrinfo(node, service, hints, &found) != 0) return -1;
  Addrinfo info(found);
  return Result(WithId(id, [&](Manager& manager, Manager::Lock& lock, Id& owner) {
    if (owner.addrinfo() != nullptr) return EBUSY;
    if (const int error = owner.Announce(kEventAddrinfoResolved, 0, 0)) return error;
    owner.addrinfo() = std::move(info);
    return manager.Complete(lock, owner);
  }));
}

int rdma_query_addrinfo(rdma_cm_id* id, rdma_addrinfo** info) {
  if (info == nullptr) return Result(EINVAL);
  return Result(WithId(id, [&](Manager&, Manager::Lock&, Id& owner) {
    if (owner.addrinfo() == nullptr) return ENOENT;
    *info = owner.addrinfo().release();
    return 0;
  }));
}
