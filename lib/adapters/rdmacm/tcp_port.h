#ifndef METAROCE_LIB_ADAPTERS_RDMACM_TCP_PORT_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_TCP_PORT_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/net/socket_address.h"
#include "base/net/unheard_connections.h"
#include "lib/adapters/rdmacm/connection.h"
#include "lib/adapters/rdmacm/reactor.h"
#include "lib/adapters/rdmacm/services.h"
#include "lib/adapters/rdmacm/stream.h"

namespace metaroce::cm {

// One TCP port on one or more local hosts, and the connections to it that no id has yet. While
// the backlog is full, further ones wait in the kernel.
class TcpPort {
 public:
  using RequestHandler = std::function<void(std::unique_ptr<Connection>)>;

  explicit TcpPort(Services& services);

  // With port 0 it finds a number that is free on all the hosts. Unless `shared`, the port is ours
  // alone, and requests to it wait in the kernel until Listen(). These return 0 or an error.
  int Bind(std::span<const SocketAddress> hosts, uint16_t tcp_port, bool shared);
  int Listen(int backlog, RequestHandler on_request);

  // Runs `handler` unless a request comes first.
  void UnlessRequestedWithin(Clock::duration time, Handler handler);
  // To be called when the program takes one of the requests.
  void OnRequestTaken();
  void CloseIpv4();

  uint16_t tcp_port() const { return tcp_port_; }

 private:
  // A connection whose request is not yet whole.
  struct Incoming {
    std::unique_ptr<Stream> stream;
    std::unique_ptr<Timer> timeout;
  };
  using Unheard = UnheardConnections<Incoming>;

  int BindAll(std::span<const SocketAddress> hosts, uint16_t tcp_port, bool shared);
  void Accept(const Socket& listener);
  void Read(Unheard::Iterator incoming);
  void Drop(Unheard::Iterator incoming);
  void UpdateAccepting();
  void SetAccepting(bool accepting);

  Services& services_;
  uint16_t tcp_port_ = 0;
  std::vector<std::unique_ptr<Socket>> sockets_;
  RequestHandler on_request_;
  Unheard incoming_;
  size_t queued_requests_ = 0;
  size_t backlog_ = 0;
  bool accepting_ = false;
  bool stalled_ = false;  // The latest accept() failed.
  Timer retry_;
  std::optional<Timer> no_request_;
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_TCP_PORT_H_
