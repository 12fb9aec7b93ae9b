#ifndef METAROCE_LIB_ADAPTERS_RDMACM_TCP_PORT_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_TCP_PORT_H_

#include <memory>

#include "base/net/socket_address.h"
#include "base/net/unheard_connections.h"
#include "lib/adapters/rdmacm/port.h"
#include "lib/adapters/rdmacm/reactor.h"
#include "lib/adapters/rdmacm/services.h"
#include "lib/adapters/rdmacm/stream.h"

namespace metaroce::cm {

// The passive end of connections, until an id has them. While the backlog is full, further ones
// wait in the kernel.
class TcpPort final : public Port {
 public:
  explicit TcpPort(Services& services);

 private:
  // A connection whose request is not yet whole.
  struct Incoming {
    IpAddress host = {};
    std::unique_ptr<Stream> stream;
    std::unique_ptr<Timer> timeout;
  };
  using Unheard = UnheardConnections<Incoming>;

  std::unique_ptr<Socket> OpenOne(const SocketAddress& local, bool shared) override;
  int Claim() override;
  void TakeRequests() override { UpdateAccepting(); }

  void Accept(const Socket& listener);
  void Read(Unheard::Iterator incoming);
  void Drop(Unheard::Iterator incoming);
  void UpdateAccepting();
  void SetAccepting(bool accepting);

  Unheard incoming_;
  bool accepting_ = false;
  bool stalled_ = false;  // The latest accept() failed.
  Timer retry_;
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_TCP_PORT_H_
