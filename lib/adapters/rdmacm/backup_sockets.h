// A connection's TCP stream runs on one plane, and its QP goes on working if that plane fails. So a
// process has a UDP socket on each plane, paired with the peer's by position. On these backup
// sockets the two ends can still probe each other, and disconnect.

#ifndef METAROCE_LIB_ADAPTERS_RDMACM_BACKUP_SOCKETS_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_BACKUP_SOCKETS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "base/crypto/keys.h"
#include "base/net/socket_address.h"
#include "lib/adapters/rdmacm/device.h"
#include "lib/adapters/rdmacm/message.h"
#include "lib/adapters/rdmacm/reactor.h"

namespace metaroce::cm {

class BackupSockets {
 public:
  using Receiver = std::function<void(MessageType)>;

  BackupSockets(Reactor& reactor, const Device& device, const crypto::Keys& keys)
      : reactor_(reactor), device_(device), keys_(keys) {}

  // Opens the sockets on first use. A device with one plane has none, and a plane that cannot be
  // bound has port 0.
  const std::vector<SocketAddress>& Addresses();

  // Returns the token that a datagram must carry to reach `receiver`.
  uint64_t Register(Receiver receiver);
  void Unregister(uint64_t token) { receivers_.erase(token); }

  // Whether any plane has a socket at both ends.
  bool CanReach(std::span<const SocketAddress> peer) const;
  void Send(std::span<const SocketAddress> peer, uint64_t token, MessageType type);

 private:
  struct Registered {
    Receiver receiver;
    uint64_t last_serial = 0;
  };

  bool Paired(std::span<const SocketAddress> peer, size_t plane) const;
  void Receive(const Socket& socket);

  Reactor& reactor_;
  const Device& device_;
  const crypto::Keys& keys_;
  std::vector<std::unique_ptr<Socket>> sockets_;
  std::vector<SocketAddress> addresses_;
  std::map<uint64_t, Registered> receivers_;
  uint64_t serial_ = 0;
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_BACKUP_SOCKETS_H_
