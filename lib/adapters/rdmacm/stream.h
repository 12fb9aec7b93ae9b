#ifndef METAROCE_LIB_ADAPTERS_RDMACM_STREAM_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_STREAM_H_

#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/net/tcp.h"
#include "lib/adapters/rdmacm/message.h"
#include "lib/adapters/rdmacm/reactor.h"
#include "lib/adapters/rdmacm/settings.h"

namespace metaroce::cm {

// Messages on a TCP connection.
class Stream {
 public:
  // The connection fails once the peer's host has not answered for `settings.timeout`.
  Stream(std::unique_ptr<Socket> socket, const Settings& settings) : socket_(std::move(socket)) {
    SetUpConnection(socket_->fd(), std::chrono::ceil<std::chrono::seconds>(settings.keepalive()));
    SetOption(socket_->fd(), IPPROTO_TCP, TCP_USER_TIMEOUT, settings.timeout.count());
  }

  Socket& socket() const { return *socket_; }

  // A connection's few messages fit the smallest socket buffer, and Receive() reports a failure.
  void Send(const Message& message) const {
    const std::vector<std::byte> bytes = Encode(message);
    send(socket_->fd().get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  // Returns 0 with a message, EAGAIN until one is whole, or why there will be no more:
  // kEndOfStream, EPROTO or the socket's error.
  int Receive(Message& message) {
    if (const int error = ReceiveUpTo(socket_->fd(), Message::kPrefixBytes, buffer_)) return error;
    const size_t length =
        MessageLength(std::as_bytes(std::span(buffer_)).first<Message::kPrefixBytes>());
    if (length == 0) return EPROTO;
    if (const int error = ReceiveUpTo(socket_->fd(), length, buffer_)) return error;
    const std::string bytes = std::exchange(buffer_, {});
    return Decode(std::as_bytes(std::span(bytes)), message) ? 0 : EPROTO;
  }

  std::chrono::microseconds RoundTrip() const {
    const auto info = GetOption<tcp_info>(socket_->fd(), IPPROTO_TCP, TCP_INFO);
    return std::chrono::microseconds(info.tcpi_rtt);
  }

 private:
  std::unique_ptr<Socket> socket_;
  std::string buffer_;  // The start of the next message.
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_STREAM_H_
