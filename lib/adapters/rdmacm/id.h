#ifndef METAROCE_LIB_ADAPTERS_RDMACM_ID_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_ID_H_

#include <rdma/rdma_cma.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "base/net/socket_address.h"
#include "lib/adapters/rdmacm/channel.h"
#include "lib/adapters/rdmacm/exchange.h"
#include "lib/adapters/rdmacm/negotiation.h"
#include "lib/adapters/rdmacm/port.h"
#include "lib/adapters/rdmacm/services.h"

namespace metaroce::cm {

struct FreeAddrinfo {
  void operator()(rdma_addrinfo* info) const { rdma_freeaddrinfo(info); }
};
using Addrinfo = std::unique_ptr<rdma_addrinfo, FreeAddrinfo>;

// The state of an rdma_cm_id. Calls never block, and return 0 or an error.
class Id {
 public:
  // Ids of type UD have UDP ports, and those of RC and UC have TCP ports.
  struct Kind {
    rdma_port_space space;
    ibv_qp_type type;
  };

  // A synchronous id has `channel` to itself.
  Id(Services& services, std::shared_ptr<Channel> channel, bool synchronous, void* context,
     Kind kind);
  Id(const Id&) = delete;
  Id& operator=(const Id&) = delete;

  rdma_cm_id& visible() { return visible_; }
  const std::shared_ptr<Channel>& channel() const { return channel_; }
  bool synchronous() const { return synchronous_; }
  const Kind& kind() const { return kind_; }
  bool datagrams() const { return kind_.type == IBV_QPT_UD; }
  bool listening() const { return state_ == State::kListening; }
  // Whether an event of a disconnection is still to come.
  bool disconnecting() const;
  const Negotiation& negotiation() const { return negotiation_; }
  // For the QPs that rdma_get_request() makes.
  std::optional<ibv_qp_init_attr>& request_qp() { return request_qp_; }
  // From rdma_resolve_addrinfo() until rdma_query_addrinfo().
  Addrinfo& addrinfo() { return addrinfo_; }

  int SetOption(int name, const void* value, size_t length);
  int Bind(const sockaddr* address);
  int Listen(int backlog);
  int ResolveAddress(const sockaddr* source, const sockaddr* destination);
  int ResolveRoute();
  int Connect(const rdma_conn_param* param);
  int Accept(const rdma_conn_param* param);
  int Reject(const void* private_data, size_t length);
  int Establish();
  int Disconnect();
  // Queues an event of one of the types in abi.h, with `argument` as its param.arg.
  int Announce(int type, int status, uint64_t argument);

  // Makes room in the backlog.
  void OnRequestTaken() { port_->OnRequestTaken(); }
  // Becomes the id of a request that the program has taken from `listener`.
  void Adopt(const Id& listener, std::unique_ptr<Exchange> request);
  // Does to the QP what an event calls for, as the program takes it. Returns false if the event no
  // longer applies, in which case another is queued.
  bool Deliver(rdma_cm_event& event);

  // Its queued events move too.
  void Migrate(std::shared_ptr<Channel> channel, bool synchronous);
  // Ends all its activity, and drops its queued events.
  void Close();

 private:
  enum class State : uint8_t {
    kIdle,
    kBound,
    kListening,
    kAddressResolved,
    kRouteResolved,
    kExchanging,
    kClosed,
  };

  int CheckLocal(SocketAddress& address) const;
  void OnRequest(std::unique_ptr<Exchange> request);
  int OpenSource(const SocketAddress& source);
  void ExplainPortInUse(int error, uint16_t port) const;
  // These three fill in the rdma_cm_id that the program reads.
  void PublishAddress(SocketAddress address, int family, sockaddr_storage& published) const;
  void PublishDevice();
  void PublishPath();
  bool Is(Exchange::State state) const { return exchange_ && exchange_->state() == state; }
  Exchange::Reporter MakeReporter();
  std::unique_ptr<Event> MakeEvent(rdma_cm_event_type type, int status, const Message* cause);
  void Post(rdma_cm_event_type type, int status = 0, const Message* cause = nullptr);
  void FailQp() const;

  Services& services_;
  const Kind kind_;
  rdma_cm_id visible_ = {};
  ibv_sa_path_rec path_ = {};
  std::shared_ptr<Channel> channel_;
  bool synchronous_;
  State state_ = State::kIdle;
  bool shares_port_ = false;
  bool one_family_ = false;
  // These have the sockets' port numbers.
  SocketAddress source_;
  SocketAddress destination_;
  Negotiation negotiation_;
  std::optional<ibv_qp_init_attr> request_qp_;
  Addrinfo addrinfo_;
  // At most one of these three at a time.
  std::shared_ptr<Port> port_;
  std::unique_ptr<Socket> source_socket_;
  std::unique_ptr<Exchange> exchange_;
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_ID_H_
