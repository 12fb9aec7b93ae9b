// The exported calls on channels, ids and events.

#include <rdma/rdma_cma.h>

#include <array>
#include <cerrno>

#include "lib/adapters/rdmacm/abi.h"
#include "lib/adapters/rdmacm/manager.h"

using metaroce::SocketAddress;
using metaroce::cm::EventName;
using metaroce::cm::Id;
using metaroce::cm::kEventUser;
using metaroce::cm::Manager;
using metaroce::cm::NewId;
using metaroce::cm::NumberOf;
using metaroce::cm::Result;
using metaroce::cm::WithId;

namespace {

// For a call that has no event of its own.
template <typename Call>
int Immediate(rdma_cm_id* handle, Call call) {
  return Result(WithId(handle, [&](Manager&, Manager::Lock&, Id& id) { return call(id); }));
}

// For a call that ends in an event, which a synchronous id waits for.
template <typename Call>
int Completed(rdma_cm_id* handle, Call call) {
  return Result(WithId(handle, [&](Manager& manager, Manager::Lock& lock, Id& id) {
    const int error = call(id);
    return error != 0 ? error : manager.Complete(lock, id);
  }));
}

__be16 PortOf(const sockaddr& address) {
  return htons(SocketAddress::From(&address).value_or(SocketAddress{}).port);
}

}  // namespace

ibv_context** rdma_get_devices(int* num_devices) {
  if (num_devices != nullptr) *num_devices = 0;
  const Manager* manager = Manager::Start();
  if (manager == nullptr) return nullptr;
  if (num_devices != nullptr) *num_devices = 1;
  return new ibv_context*[2]{manager->device().context(), nullptr};
}

void rdma_free_devices(ibv_context** list) { delete[] list; }

rdma_event_channel* rdma_create_event_channel() {
  Manager* manager = Manager::Start();
  if (manager == nullptr) return nullptr;
  const Manager::Lock lock(*manager);
  const auto channel = manager->CreateChannel();
  return channel == nullptr ? nullptr : channel->visible();
}

void rdma_destroy_event_channel(rdma_event_channel* channel) {
  Manager* manager = Manager::Running();
  if (manager == nullptr) return;
  const Manager::Lock lock(*manager);
  manager->ConcludeAdvice();
  manager->DestroyChannel(channel);
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context,
                   rdma_port_space ps) {
  return Result(NewId(channel, context, ps, 0, id));
}

// A forked child that destroys the ids that it inherited has nothing to do, and has not failed.
int rdma_destroy_id(rdma_cm_id* id) {
  WithId(id, [](Manager& manager, Manager::Lock& lock, Id& found) {
    manager.DestroyId(lock, found);
    return 0;
  });
  return id == nullptr ? Result(EINVAL) : 0;
}

int rdma_migrate_id(rdma_cm_id* id, rdma_event_channel* channel) {
  return Result(WithId(id, [&](Manager& manager, Manager::Lock& lock, Id& found) {
    return manager.Migrate(lock, found, channel);
  }));
}

int rdma_set_option(rdma_cm_id* id, int level, int optname, void* optval, size_t optlen) {
  if (level == RDMA_OPTION_IB && optname == RDMA_OPTION_IB_PATH) return Result(EOPNOTSUPP);
  if (level != RDMA_OPTION_ID) return Result(ENOSYS);
  return Immediate(id, [&](Id& found) { return found.SetOption(optname, optval, optlen); });
}

int rdma_bind_addr(rdma_cm_id* id, sockaddr* addr) {
  return Immediate(id, [&](Id& found) { return found.Bind(addr); });
}

int rdma_listen(rdma_cm_id* id, int backlog) {
  return Immediate(id, [&](Id& found) { return found.Listen(backlog); });
}

// Resolving asks only this host's routing table, so it cannot time out.
int rdma_resolve_addr(rdma_cm_id* id, sockaddr* src_addr, sockaddr* dst_addr, int /*timeout_ms*/) {
  return Completed(id, [&](Id& found) { return found.ResolveAddress(src_addr, dst_addr); });
}

int rdma_resolve_route(rdma_cm_id* id, int /*timeout_ms*/) {
  return Completed(id, [](Id& found) { return found.ResolveRoute(); });
}

int rdma_connect(rdma_cm_id* id, rdma_conn_param* conn_param) {
  return Completed(id, [&](Id& found) { return found.Connect(conn_param); });
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* conn_param) {
  return Result(WithId(id, [&](Manager& manager, Manager::Lock& lock, Id& found) {
    if (const int error = found.Accept(conn_param)) return error;
    if (!found.datagrams()) return manager.Complete(lock, found);
    // No event follows the answer to a lookup.
    if (found.synchronous()) manager.Ack(id->event);
    return 0;
  }));
}

int rdma_reject(rdma_cm_id* id, const void* private_data, uint8_t private_data_len) {
  return Immediate(id, [&](Id& found) { return found.Reject(private_data, private_data_len); });
}

int rdma_establish(rdma_cm_id* id) {
  return Immediate(id, [](Id& found) { return found.Establish(); });
}

int rdma_disconnect(rdma_cm_id* id) {
  return Result(WithId(id, [](Manager& manager, Manager::Lock& lock, Id& found) {
    if (const int error = found.Disconnect()) return error;
    // A second call has no event to wait for.
    if (!found.disconnecting() && found.channel()->empty()) return 0;
    return manager.Complete(lock, found);
  }));
}

int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* qp_attr, int* qp_attr_mask) {
  return Immediate(id, [&](Id& found) {
    if (id->verbs == nullptr || qp_attr == nullptr || qp_attr_mask == nullptr) return EINVAL;
    return found.negotiation().Attributes(*qp_attr, *qp_attr_mask);
  });
}

__be16 rdma_get_src_port(rdma_cm_id* id) { return PortOf(id->route.addr.src_addr); }
__be16 rdma_get_dst_port(rdma_cm_id* id) { return PortOf(id->route.addr.dst_addr); }

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  if (event == nullptr) return Result(EINVAL);
  Manager* manager = Manager::Running();
  if (manager == nullptr) return Result(EBADF);
  Manager::Lock lock(*manager);
  return Result(manager->GetEvent(lock, channel, *event));
}

int rdma_ack_cm_event(rdma_cm_event* event) {
  Manager* manager = Manager::Running();
  if (manager == nullptr) return Result(EINVAL);
  const Manager::Lock lock(*manager);
  return Result(manager->Ack(event));
}

int rdma_write_cm_event(rdma_cm_id* id, rdma_cm_event_type event, int status, uint64_t arg) {
  if (NumberOf(event) != kEventUser) return Result(EINVAL);
  return Immediate(id, [&](Id& found) { return found.Announce(kEventUser, status, arg); });
}

const char* rdma_event_str(rdma_cm_event_type event) { return EventName(NumberOf(event)); }

const char* metaroce::cm::EventName(int type) {
  static constexpr std::array kNames = {"RDMA_CM_EVENT_ADDR_RESOLVED",
                                        "RDMA_CM_EVENT_ADDR_ERROR",
                                        "RDMA_CM_EVENT_ROUTE_RESOLVED",
                                        "RDMA_CM_EVENT_ROUTE_ERROR",
                                        "RDMA_CM_EVENT_CONNECT_REQUEST",
                                        "RDMA_CM_EVENT_CONNECT_RESPONSE",
                                        "RDMA_CM_EVENT_CONNECT_ERROR",
                                        "RDMA_CM_EVENT_UNREACHABLE",
                                        "RDMA_CM_EVENT_REJECTED",
                                        "RDMA_CM_EVENT_ESTABLISHED",
                                        "RDMA_CM_EVENT_DISCONNECTED",
                                        "RDMA_CM_EVENT_DEVICE_REMOVAL",
                                        "RDMA_CM_EVENT_MULTICAST_JOIN",
                                        "RDMA_CM_EVENT_MULTICAST_ERROR",
                                        "RDMA_CM_EVENT_ADDR_CHANGE",
                                        "RDMA_CM_EVENT_TIMEWAIT_EXIT",
                                        "RDMA_CM_EVENT_ADDRINFO_RESOLVED",
                                        "RDMA_CM_EVENT_ADDRINFO_ERROR",
                                        "RDMA_CM_EVENT_USER",
                                        "RDMA_CM_EVENT_INTERNAL"};
  const auto index = static_cast<size_t>(type);
  return index < kNames.size() ? kNames[index] : "UNKNOWN EVENT";
}
