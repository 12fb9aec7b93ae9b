#ifndef METAROCE_LIB_ADAPTERS_RDMACM_STREAM_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_STREAM_H_

#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "lib/adapters/rdmacm/message.h"
#include "lib/adapters/rdmacm/reactor.h"
#include "lib/adapters/rdmacm/settings.h"

namespace metaroce::cm {

// Messages on a TCP connection.
class Stream {
 public:
  // What Receive() returns when the peer has closed its end.
  static constexpr int kClosed = ESHUTDOWN;

  // The connection fails once the peer's host has not answered for `settings.timeout`.
  Stream(std::unique_ptr<Socket> socket, const Settings& settings) : socket_(std::move(socket)) {
    const int seconds = std::chrono::ceil<std::chrono::seconds>(settings.keepalive()).count();
    socket_->SetOption(IPPROTO_TCP, TCP_NODELAY, 1);
    socket_->SetOption(IPPROTO_TCP, TCP_KEEPIDLE, seconds);
    socket_->SetOption(IPPROTO_TCP, TCP_KEEPINTVL, std::max(1, seconds / 5));
    socket_->SetOption(IPPROTO_TCP, TCP_USER_TIMEOUT, settings.timeout.count());
    socket_->SetOption(SOL_SOCKET, SO_KEEPALIVE, 1);
  }

  Socket& socket() const { return *socket_; }

  // A connection's few messages fit the smallest socket buffer, and Receive() reports a failure.
  void Send(const Message& message) const {
    const std::vector<std::byte> bytes = Encode(message);
    send(socket_->fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  // Returns 0 with a message, EAGAIN until one is whole, or why there will be no more: kClosed,
  // EPROTO or the socket's error.
  int Receive(Message& message) {
    if (const int error = FillTo(Message::kPrefixBytes)) return error;
    const size_t length = MessageLength(std::span(buffer_).first<Message::kPrefixBytes>());
    if (length == 0) return EPROTO;
    if (const int error = FillTo(length)) return error;
    filled_ = 0;
    return Decode(std::span(buffer_).first(length), message) ? 0 : EPROTO;
  }

  std::chrono::microseconds RoundTrip() const {
    tcp_info info = {};
    socklen_t size = sizeof(info);
    getsockopt(socket_->fd(), IPPROTO_TCP, TCP_INFO, &info, &size);
    return std::chrono::microseconds(info.tcpi_rtt);
  }

 private:
  int FillTo(size_t length) {
    while (filled_ < length) {
      const ssize_t got = recv(socket_->fd(), &buffer_[filled_], length - filled_, 0);
      if (got <= 0) return got == 0 ? kClosed : errno;
      filled_ += got;
    }
    return 0;
  }

  std::unique_ptr<Socket> socket_;
  std::array<std::byte, Message::kMaxBytes> buffer_ = {};
  size_t filled_ = 0;
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_STREAM_H_
