#ifndef METAROCE_LIB_ADAPTERS_RDMACM_UDP_PORT_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_UDP_PORT_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "base/net/socket_address.h"
#include "base/random.h"
#include "lib/adapters/rdmacm/message.h"
#include "lib/adapters/rdmacm/port.h"

namespace metaroce::cm {

// The passive end of lookups. The program hears of each once, and a repeat gets the same answer.
// One that finds the backlog full is dropped, and comes again. A request shares ownership of the
// port until it is answered, since the answer must come from there.
class UdpPort final : public Port, public std::enable_shared_from_this<UdpPort> {
 public:
  explicit UdpPort(Services& services) : Port(services) {}

 private:
  class Request;
  struct Known {
    uint16_t last_try = 0;
    std::optional<Message> answer = {};  // Once the program has given it.
  };

  std::unique_ptr<Socket> OpenOne(const SocketAddress& local, bool shared) override;
  int Claim() override;
  void TakeRequests() override;

  void Receive(const Socket& socket);
  void Remember(const Message& answer);

  bool shared_ = false;
  std::map<uint64_t, Known> answers_;  // By token.
  std::deque<uint64_t> answered_;      // Oldest first.
  uint64_t answer_count_ = 0;
  uint64_t challenge_ = SystemRandom();
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_UDP_PORT_H_
