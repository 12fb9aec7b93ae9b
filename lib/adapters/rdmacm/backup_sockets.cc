#include "lib/adapters/rdmacm/backup_sockets.h"

#include <utility>

#include "base/random.h"
#include "lib/adapters/rdmacm/datagrams.h"

namespace metaroce::cm {

const std::vector<SocketAddress>& BackupSockets::Addresses() {
  if (!sockets_.empty() || device_.planes().size() == 1) return addresses_;
  for (const Device::Plane& plane : device_.planes()) {
    if (sockets_.size() == kMaxBackups) break;
    const auto& socket = sockets_.emplace_back(Socket::Open(reactor_, SOCK_DGRAM, plane.address));
    addresses_.push_back(socket ? SocketAddress::LocalOf(socket->fd()) : plane.address);
    if (socket) socket->Watch(EPOLLIN, [this, &opened = *socket] { Receive(opened); });
  }
  return addresses_;
}

uint64_t BackupSockets::Register(Receiver receiver) {
  uint64_t token = 0;
  while (token == 0 || receivers_.contains(token)) token = SystemRandom();
  receivers_[token] = {std::move(receiver)};
  return token;
}

bool BackupSockets::Paired(std::span<const SocketAddress> peer, size_t plane) const {
  return plane < peer.size() && sockets_[plane] != nullptr && peer[plane].port != 0 &&
         IsIpv4(peer[plane].host) == IsIpv4(addresses_[plane].host) &&
         IsLoopback(peer[plane].host) == IsLoopback(addresses_[plane].host);
}

bool BackupSockets::CanReach(std::span<const SocketAddress> peer) const {
  for (size_t plane = 0; plane < sockets_.size(); ++plane) {
    if (Paired(peer, plane)) return true;
  }
  return false;
}

void BackupSockets::Send(std::span<const SocketAddress> peer, uint64_t token, MessageType type) {
  ++serial_;
  for (size_t plane = 0; plane < sockets_.size(); ++plane) {
    if (!Paired(peer, plane)) continue;
    SendDatagram(*sockets_[plane], keys_,
                 {peer[plane].host, peer[plane].port, addresses_[plane].scope},
                 {.type = type, .token = token, .serial = serial_});
  }
}

// A datagram with an unknown token gets no answer.
void BackupSockets::Receive(const Socket& socket) {
  Message message;
  SocketAddress from;
  if (ReceiveDatagram(socket, keys_, message, from) != 0) return;
  const auto found = receivers_.find(message.token);
  if (found == receivers_.end()) return;
  if (!keys_.empty() && message.serial <= found->second.last_serial) return;
  found->second.last_serial = message.serial;
  found->second.receiver(message.type);
}

}  // namespace metaroce::cm
