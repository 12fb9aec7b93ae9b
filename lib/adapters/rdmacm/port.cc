#include "lib/adapters/rdmacm/port.h"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace metaroce::cm {

int Port::Bind(std::span<const SocketAddress> hosts, uint16_t number, bool shared) {
  int error = EADDRINUSE;
  for (int tries = number == 0 ? 32 : 1; tries > 0 && error == EADDRINUSE; --tries) {
    sockets_.clear();
    error = BindAll(hosts, number, shared);
  }
  return error;
}

int Port::BindAll(std::span<const SocketAddress> hosts, uint16_t number, bool shared) {
  for (SocketAddress host : hosts) {
    host.port = number;
    std::unique_ptr<Socket> socket = OpenOne(host, shared);
    if (socket == nullptr) {
      // A plane may have lost its address, or the host may lack IPv6.
      if (errno == EADDRNOTAVAIL || errno == EAFNOSUPPORT) continue;
      return errno;
    }
    number = SocketAddress::LocalOf(socket->fd()).port;
    if (services_.settings.ToProgramPort(number) == 0) return EADDRINUSE;
    sockets_.push_back(std::move(socket));
  }
  number_ = number;
  return sockets_.empty() ? EADDRNOTAVAIL : 0;
}

void Port::CloseIpv4() {
  std::erase_if(sockets_, [](const auto& socket) {
    return IsIpv4(SocketAddress::LocalOf(socket->fd()).host);
  });
}

int Port::Listen(int backlog, RequestHandler on_request) {
  if (const int error = Claim()) return error;
  backlog_ = backlog <= 0 ? kMaxBacklog : std::min(backlog, kMaxBacklog);
  on_request_ = std::move(on_request);
  TakeRequests();
  return 0;
}

void Port::StopListening() {
  on_request_ = nullptr;
  backlog_ = 0;
  no_request_.reset();
}

void Port::UnlessRequestedWithin(Clock::duration time, Handler handler) {
  no_request_.emplace(services_.reactor, std::move(handler)).Set(time);
}

void Port::Queue(std::unique_ptr<Exchange> request) {
  ++queued_requests_;
  no_request_.reset();
  on_request_(std::move(request));
}

void Port::OnRequestTaken() {
  --queued_requests_;
  TakeRequests();
}

}  // namespace metaroce::cm
