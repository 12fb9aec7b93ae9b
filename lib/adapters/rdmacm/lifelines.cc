#include "lib/adapters/rdmacm/lifelines.h"

#include <sys/epoll.h>
#include <sys/random.h>

#include <array>
#include <utility>

namespace metaroce::cm {

uint64_t RandomNumber() {
  // The clock serves if the system has no randomness to give.
  uint64_t number = Clock::now().time_since_epoch().count();
  while (getrandom(&number, sizeof(number), 0) < 0 && errno == EINTR) {
  }
  return number;
}

const std::vector<Address>& Lifelines::Addresses() {
  if (!sockets_.empty() || device_.planes().size() == 1) return addresses_;
  for (const Device::Plane& plane : device_.planes()) {
    if (sockets_.size() == kMaxLifelines) break;
    const auto& socket = sockets_.emplace_back(Socket::Open(reactor_, SOCK_DGRAM, plane.address));
    addresses_.push_back(socket ? Address::LocalOf(socket->fd()) : plane.address);
    if (socket) socket->Watch(EPOLLIN, [this, fd = socket->fd()] { Receive(fd); });
  }
  return addresses_;
}

uint64_t Lifelines::Enrol(Receiver receiver) {
  uint64_t token = 0;
  while (token == 0 || receivers_.contains(token)) token = RandomNumber();
  receivers_[token] = std::move(receiver);
  return token;
}

bool Lifelines::Paired(std::span<const Address> peer, size_t plane) const {
  return plane < peer.size() && sockets_[plane] != nullptr && peer[plane].port != 0 &&
         peer[plane].ipv4() == addresses_[plane].ipv4() &&
         peer[plane].loopback() == addresses_[plane].loopback();
}

bool Lifelines::Reach(std::span<const Address> peer) const {
  for (size_t plane = 0; plane < sockets_.size(); ++plane) {
    if (Paired(peer, plane)) return true;
  }
  return false;
}

void Lifelines::Send(std::span<const Address> peer, uint64_t token, MessageType type) const {
  const std::vector<std::byte> bytes = Encode({.type = type, .token = token});
  for (size_t plane = 0; plane < sockets_.size(); ++plane) {
    if (!Paired(peer, plane)) continue;
    const Address to = {peer[plane].host, peer[plane].port, addresses_[plane].scope};
    const sockaddr_storage storage = to.ToSockaddr(to.family());
    sendto(sockets_[plane]->fd(), bytes.data(), bytes.size(), 0,
           reinterpret_cast<const sockaddr*>(&storage), sizeof(storage));
  }
}

// A stranger gets no answer.
void Lifelines::Receive(int fd) {
  std::array<std::byte, Message::kFixedBytes + 1> bytes = {};
  const ssize_t size = recv(fd, bytes.data(), bytes.size(), 0);
  Message message;
  if (size < 0 || !Decode(std::span(bytes).first(size), message)) return;
  const auto found = receivers_.find(message.token);
  if (found != receivers_.end()) found->second(message.type);
}

}  // namespace metaroce::cm
