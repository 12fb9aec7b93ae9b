#include "lib/adapters/rdmacm/udp_port.h"

#include <cerrno>
#include <cstddef>
#include <utility>
#include <vector>

#include "lib/adapters/rdmacm/datagrams.h"

namespace metaroce::cm {
namespace {

// A repeat of a lookup that has been forgotten is a new request, as every repeat is on RoCE.
// With a key it is not, unless its sender is still there to take a new challenge.
constexpr size_t kRememberedAnswers = 4096;

}  // namespace

class UdpPort::Request final : public Exchange {
 public:
  Request(std::shared_ptr<UdpPort> port, const Socket& socket, const SocketAddress& peer,
          Message lookup)
      : Exchange(port->services_, "UDP", State::kRequested),
        port_(std::move(port)),
        socket_(socket) {
    local_ = SocketAddress::LocalOf(socket.fd());
    peer_ = peer;
    offer_ = std::move(lookup);
  }
  ~Request() override { Answer({.type = MessageType::kAnswer, .reason = kLookupRejected}); }

  int Accept(const Message& reply) override { return Answer(reply); }
  int Reject(const std::vector<uint8_t>& private_data) override {
    return Answer(
        {.type = MessageType::kAnswer, .reason = kLookupRejected, .private_data = private_data});
  }

 private:
  int Answer(Message answer) {
    if (state_ != State::kRequested) return EINVAL;
    state_ = State::kEnded;
    answer.token = offer_.token;
    SendDatagram(socket_, services_.settings.keys, peer_, answer);
    std::exchange(port_, nullptr)->Remember(answer);
    return 0;
  }

  std::shared_ptr<UdpPort> port_;
  const Socket& socket_;  // The port's.
};

std::unique_ptr<Socket> UdpPort::OpenOne(const SocketAddress& local, bool shared) {
  shared_ = shared;
  return Socket::Open(services_.reactor, SOCK_DGRAM, local, shared);
}

// Only a new bind() tells whether another socket shares the port.
int UdpPort::Claim() {
  if (!shared_) return 0;
  std::vector<SocketAddress> hosts;
  hosts.reserve(sockets_.size());
  for (const auto& socket : sockets_) hosts.push_back(SocketAddress::LocalOf(socket->fd()));
  const int error = Bind(hosts, number(), /*shared=*/false);
  if (error != 0) Bind(hosts, number(), /*shared=*/true);
  return error;
}

void UdpPort::TakeRequests() {
  for (const auto& socket : sockets_) {
    socket->Watch(EPOLLIN, [this, &ready = *socket] { Receive(ready); });
  }
}

void UdpPort::Receive(const Socket& socket) {
  Message lookup;
  SocketAddress peer;
  const crypto::Keys& keys = services_.settings.keys;
  const int error = ReceiveDatagram(socket, keys, lookup, peer);
  if (error == EKEYREJECTED) return SendKeyIds(socket, keys, peer);
  if (error != 0 || lookup.type != MessageType::kLookup) return;
  if (const auto known = answers_.find(lookup.token); known != answers_.end()) {
    auto& [last_try, answer] = known->second;
    if (!keys.empty() && lookup.reason <= last_try) return;
    last_try = lookup.reason;
    if (answer) SendDatagram(socket, keys, peer, *answer);
  } else if (!keys.empty() && lookup.serial != challenge_) {
    SendDatagram(socket, keys, peer,
                 {.type = MessageType::kAnswer,
                  .token = lookup.token,
                  .reason = kLookupChallenge,
                  .serial = challenge_});
  } else if (!listening()) {
    SendDatagram(
        socket, keys, peer,
        {.type = MessageType::kAnswer, .token = lookup.token, .reason = kLookupNoListener});
  } else if (has_room()) {
    answers_[lookup.token] = {lookup.reason};
    Queue(std::make_unique<Request>(shared_from_this(), socket, peer, std::move(lookup)));
  }
}

void UdpPort::Remember(const Message& answer) {
  answers_[answer.token].answer = answer;
  answered_.push_back(answer.token);
  // So that no lookup is forgotten while its challenge holds.
  if (++answer_count_ % kRememberedAnswers == 0) challenge_ = SystemRandom();
  if (answered_.size() <= kRememberedAnswers) return;
  answers_.erase(answered_.front());
  answered_.pop_front();
}

}  // namespace metaroce::cm
