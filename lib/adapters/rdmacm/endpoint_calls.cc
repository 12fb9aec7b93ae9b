// The exported calls that make an id's verbs objects, and the endpoints that are built on them.

#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>

#include "lib/adapters/rdmacm/manager.h"

using metaroce::cm::Id;
using metaroce::cm::Manager;
using metaroce::cm::NewId;
using metaroce::cm::Result;
using metaroce::cm::WithId;

namespace {

constexpr int kResolveTimeoutMs = 2000;

// The helpers of rdma_verbs.h expect the id as the queue's context.
int CreateCq(rdma_cm_id* id, uint32_t size, ibv_comp_channel*& channel, ibv_cq*& cq) {
  channel = ibv_create_comp_channel(id->verbs);
  if (channel == nullptr) return errno;
  cq = ibv_create_cq(id->verbs, std::clamp<uint32_t>(size, 1, INT32_MAX), id, channel, 0);
  return cq == nullptr ? errno : 0;
}

void DestroyCqs(rdma_cm_id* id) {
  for (ibv_cq** cq : {&id->send_cq, &id->recv_cq}) {
    if (*cq != nullptr) ibv_destroy_cq(std::exchange(*cq, nullptr));
  }
  for (ibv_comp_channel** channel : {&id->send_cq_channel, &id->recv_cq_channel}) {
    if (*channel != nullptr) ibv_destroy_comp_channel(std::exchange(*channel, nullptr));
  }
}

int CreateMissingCqs(rdma_cm_id* id, ibv_qp_init_attr_ex& attr) {
  if (attr.send_cq == nullptr) {
    const int error = CreateCq(id, attr.cap.max_send_wr, id->send_cq_channel, id->send_cq);
    if (error != 0) return error;
    attr.send_cq = id->send_cq;
  }
  if (attr.recv_cq == nullptr) {
    ibv_srq_attr shared = {};
    if (attr.srq != nullptr) ibv_query_srq(attr.srq, &shared);
    const uint32_t size = std::max(attr.cap.max_recv_wr, shared.max_wr);
    if (const int error = CreateCq(id, size, id->recv_cq_channel, id->recv_cq)) return error;
    attr.recv_cq = id->recv_cq;
  }
  return 0;
}

// A UD QP has no peer to wait for.
int CreateAndAdvanceQp(Id& id, ibv_qp_init_attr_ex& attr) {
  ibv_qp* qp = ibv_create_qp_ex(id.visible().verbs, &attr);
  if (qp == nullptr) return errno;
  if (const int error = id.negotiation().Advance(qp, id.datagrams() ? IBV_QPS_RTS : IBV_QPS_INIT)) {
    ibv_destroy_qp(qp);
    return error;
  }
  id.visible().qp = qp;
  id.visible().pd = qp->pd;
  return 0;
}

// Changes `given` only if it succeeds.
int CreateQp(Id& id, ibv_qp_init_attr_ex& given) {
  rdma_cm_id* visible = &id.visible();
  if (visible->verbs == nullptr || visible->qp != nullptr) return EINVAL;
  ibv_qp_init_attr_ex attr = given;
  if ((attr.comp_mask & IBV_QP_INIT_ATTR_PD) == 0 || attr.pd == nullptr) attr.pd = visible->pd;
  attr.comp_mask |= IBV_QP_INIT_ATTR_PD;
  if (attr.pd->context != visible->verbs) return EINVAL;
  if (attr.srq == nullptr) attr.srq = visible->srq;

  int error = CreateMissingCqs(visible, attr);
  if (error == 0) error = CreateAndAdvanceQp(id, attr);
  if (error == 0) {
    given = attr;
  } else {
    DestroyCqs(visible);
  }
  return error;
}

int OpenPassive(rdma_cm_id* id, const rdma_addrinfo& info, ibv_pd* pd, ibv_qp_init_attr* attr) {
  if (rdma_bind_addr(id, info.ai_src_addr) != 0) return errno;
  return WithId(id, [&](Manager&, Manager::Lock&, Id& found) {
    if (pd != nullptr) id->pd = pd;
    if (attr != nullptr) found.request_qp().emplace(*attr).qp_type = id->qp_type;
    return 0;
  });
}

int OpenActive(rdma_cm_id* id, const rdma_addrinfo& info, ibv_pd* pd, ibv_qp_init_attr* attr) {
  if (rdma_resolve_addr(id, info.ai_src_addr, info.ai_dst_addr, kResolveTimeoutMs) != 0 ||
      rdma_resolve_route(id, kResolveTimeoutMs) != 0) {
    return errno;
  }
  if (attr == nullptr) return 0;
  attr->qp_type = id->qp_type;
  return rdma_create_qp(id, pd, attr) == 0 ? 0 : errno;
}

}  // namespace

int rdma_create_qp_ex(rdma_cm_id* id, ibv_qp_init_attr_ex* qp_init_attr) {
  if (qp_init_attr == nullptr) return Result(EINVAL);
  return Result(WithId(
      id, [&](Manager&, Manager::Lock&, Id& found) { return CreateQp(found, *qp_init_attr); }));
}

int rdma_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  if (qp_init_attr == nullptr) return Result(EINVAL);
  ibv_qp_init_attr& plain = *qp_init_attr;
  ibv_qp_init_attr_ex attr = {};
  std::memcpy(&attr, &plain, sizeof(plain));  // The extended structure starts with the plain one.
  attr.comp_mask = IBV_QP_INIT_ATTR_PD;
  attr.pd = pd;
  if (rdma_create_qp_ex(id, &attr) != 0) return -1;
  plain.send_cq = attr.send_cq;
  plain.recv_cq = attr.recv_cq;
  plain.srq = attr.srq;
  plain.cap = attr.cap;
  return 0;
}

// Destroying waits for the acks of verbs events, so it is done without the lock.
void rdma_destroy_qp(rdma_cm_id* id) {
  ibv_qp* qp = nullptr;
  const int error = WithId(id, [&](Manager&, Manager::Lock&, Id&) {
    qp = std::exchange(id->qp, nullptr);
    return 0;
  });
  if (error != 0) return;
  if (qp != nullptr) ibv_destroy_qp(qp);
  DestroyCqs(id);
}

int rdma_create_srq_ex(rdma_cm_id* id, ibv_srq_init_attr_ex* attr) {
  return Result(WithId(id, [&](Manager&, Manager::Lock&, Id&) {
    if (attr == nullptr || (attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) == 0) return EINVAL;
    if (attr->srq_type != IBV_SRQT_BASIC) return EOPNOTSUPP;
    if (id->verbs == nullptr || id->srq != nullptr) return EINVAL;
    if ((attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) == 0 || attr->pd == nullptr) attr->pd = id->pd;
    attr->comp_mask |= IBV_SRQ_INIT_ATTR_PD;
    if (attr->pd->context != id->verbs) return EINVAL;
    id->srq = ibv_create_srq_ex(id->verbs, attr);
    return id->srq == nullptr ? errno : 0;
  }));
}

int rdma_create_srq(rdma_cm_id* id, ibv_pd* pd, ibv_srq_init_attr* attr) {
  if (attr == nullptr) return Result(EINVAL);
  ibv_srq_init_attr_ex extended = {};
  extended.srq_context = attr->srq_context;
  extended.attr = attr->attr;
  extended.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD;
  extended.srq_type = IBV_SRQT_BASIC;
  extended.pd = pd;
  if (rdma_create_srq_ex(id, &extended) != 0) return -1;
  attr->attr = extended.attr;
  return 0;
}

void rdma_destroy_srq(rdma_cm_id* id) {
  ibv_srq* srq = nullptr;
  WithId(id, [&](Manager&, Manager::Lock&, Id&) {
    srq = std::exchange(id->srq, nullptr);
    return 0;
  });
  if (srq != nullptr) ibv_destroy_srq(srq);
}

int rdma_create_ep(rdma_cm_id** id, rdma_addrinfo* res, ibv_pd* pd,
                   ibv_qp_init_attr* qp_init_attr) {
  if (id == nullptr || res == nullptr) return Result(EINVAL);
  if (res->ai_route_len != 0 || res->ai_connect_len != 0) return Result(EOPNOTSUPP);
  rdma_cm_id* made = nullptr;
  if (const int error = NewId(nullptr, nullptr, res->ai_port_space, res->ai_qp_type, &made)) {
    return Result(error);
  }
  const auto open = (res->ai_flags & RAI_PASSIVE) != 0 ? OpenPassive : OpenActive;
  if (const int error = open(made, *res, pd, qp_init_attr)) {
    rdma_destroy_ep(made);
    return Result(error);
  }
  *id = made;
  return 0;
}

void rdma_destroy_ep(rdma_cm_id* id) {
  rdma_destroy_qp(id);
  rdma_destroy_srq(id);
  rdma_destroy_id(id);
}

int rdma_get_request(rdma_cm_id* listen, rdma_cm_id** id) {
  if (id == nullptr) return Result(EINVAL);
  rdma_cm_id* made = nullptr;
  std::optional<ibv_qp_init_attr> attr;
  int error = WithId(listen, [&](Manager& manager, Manager::Lock& lock, Id& listener) {
    attr = listener.request_qp();
    return manager.GetRequest(lock, listener, made);
  });
  if (error == 0 && attr && rdma_create_qp(made, listen->pd, &*attr) != 0) {
    error = errno;
    rdma_destroy_id(made);
  }
  if (error == 0) *id = made;
  return Result(error);
}
