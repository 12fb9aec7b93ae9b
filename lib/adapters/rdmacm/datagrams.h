// Messages on UDP sockets, one to a datagram. Both calls return 0 or an error.

#ifndef METAROCE_LIB_ADAPTERS_RDMACM_DATAGRAMS_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_DATAGRAMS_H_

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <span>
#include <vector>

#include "base/net/socket_address.h"
#include "lib/adapters/rdmacm/message.h"
#include "lib/adapters/rdmacm/reactor.h"

namespace metaroce::cm {

inline int SendDatagram(const Socket& socket, const SocketAddress& to, const Message& message) {
  const std::vector<std::byte> bytes = Encode(message);
  RawAddress raw;
  const socklen_t size = ToRawAddress({to.host, to.port}, to.scope, raw);
  return sendto(socket.fd().get(), bytes.data(), bytes.size(), 0, &raw.any, size) < 0 ? errno : 0;
}

// A datagram that is no message gives EBADMSG.
inline int ReceiveDatagram(const Socket& socket, Message& message, SocketAddress& from) {
  // No message that travels so has backups.
  std::array<std::byte, Message::kFixedBytes + kMaxPrivateData + 1> bytes = {};
  RawAddress raw = {};
  socklen_t raw_size = sizeof(raw);
  const ssize_t size =
      recvfrom(socket.fd().get(), bytes.data(), bytes.size(), MSG_TRUNC, &raw.any, &raw_size);
  if (size < 0) return errno;
  from = SocketAddress::From(&raw.any).value_or(SocketAddress());
  return size < std::ssize(bytes) && Decode(std::span(bytes).first(size), message) ? 0 : EBADMSG;
}

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_DATAGRAMS_H_
