#ifndef METAROCE_LIB_ADAPTERS_RDMACM_LOOKUP_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_LOOKUP_H_

#include <memory>

#include "base/net/socket_address.h"
#include "lib/adapters/rdmacm/exchange.h"
#include "lib/adapters/rdmacm/message.h"
#include "lib/adapters/rdmacm/reactor.h"
#include "lib/adapters/rdmacm/services.h"

namespace metaroce::cm {

// Asks a UDP port for the number of its UD QP, as InfiniBand's service ID resolution (SIDR) does,
// until there is an answer. It goes from kRequestSent to kEnded, and reports one event.
class Lookup final : public Exchange {
 public:
  // `socket` is bound.
  Lookup(Services& services, std::unique_ptr<Socket> socket, const SocketAddress& peer,
         Message lookup, Reporter reporter);

 private:
  void Send();
  void OnReadable();
  void OnError(int error);
  void OnTimer();
  void FailUnreachable(int error);
  void Finish(int status, const Message* answer);

  std::unique_ptr<Socket> socket_;
  Message lookup_;
  SocketAddress target_;
  Timer timer_;
  Timer silence_timer_;
  const Clock::time_point start_ = Clock::now();
  Clock::duration pause_ = kRetryPause;
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_LOOKUP_H_
