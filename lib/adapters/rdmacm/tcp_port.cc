#include "lib/adapters/rdmacm/tcp_port.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace metaroce::cm {
namespace {

constexpr int kMaxBacklog = 1024;  // The kernel's, for RoCE.
constexpr size_t kMaxArrivals = 64;

}  // namespace

Port::Port(Services& services)
    : services_(services), retry_(services.reactor, [this] { Regulate(); }) {}

int Port::Bind(std::span<const SocketAddress> hosts, uint16_t tcp_port, bool shared) {
  int error = EADDRINUSE;
  for (int tries = tcp_port == 0 ? 32 : 1; tries > 0 && error == EADDRINUSE; --tries) {
    sockets_.clear();
    error = BindAll(hosts, tcp_port, shared);
  }
  return error;
}

int Port::BindAll(std::span<const SocketAddress> hosts, uint16_t tcp_port, bool shared) {
  for (SocketAddress host : hosts) {
    host.port = tcp_port;
    std::unique_ptr<Socket> socket = Socket::Open(services_.reactor, SOCK_STREAM, host);
    if (socket == nullptr) {
      // A plane may have lost its address, or the host may lack IPv6.
      if (errno == EADDRNOTAVAIL || errno == EAFNOSUPPORT) continue;
      return errno;
    }
    // qperf announces its port before it listens, and RoCE's retries would cover that.
    if (!shared && listen(socket->fd().get(), kMaxBacklog) != 0) return errno;
    tcp_port = SocketAddress::LocalOf(socket->fd()).port;
    if (services_.settings.ProgramPort(tcp_port) == 0) return EADDRINUSE;
    sockets_.push_back(std::move(socket));
  }
  tcp_port_ = tcp_port;
  return sockets_.empty() ? EADDRNOTAVAIL : 0;
}

void Port::CloseIpv4() {
  std::erase_if(sockets_, [](const auto& socket) {
    return IsIpv4(SocketAddress::LocalOf(socket->fd()).host);
  });
}

int Port::Listen(int backlog, RequestHandler on_request) {
  for (const auto& socket : sockets_) {
    if (listen(socket->fd().get(), kMaxBacklog) != 0) return errno;
  }
  backlog_ = backlog <= 0 ? kMaxBacklog : std::min(backlog, kMaxBacklog);
  on_request_ = std::move(on_request);
  Regulate();
  return 0;
}

void Port::OnClaimed() {
  --unclaimed_;
  Regulate();
}

void Port::Accept(const Socket& listener) {
  SocketAddress peer;
  UniqueFd fd = AcceptSocket(listener.fd(), peer);
  if (!fd.valid()) {
    if (errno == EAGAIN || errno == ECONNABORTED) return;
    // Out of descriptors, most likely, and the listener stays readable.
    SetAccepting(false);
    retry_.Set(std::chrono::milliseconds(100));
    return;
  }
  const auto arrival = arrivals_.emplace(arrivals_.end());
  arrival->stream = std::make_unique<Stream>(
      std::make_unique<Socket>(services_.reactor, std::move(fd)), services_.settings);
  arrival->stream->socket().Watch(EPOLLIN, [this, arrival] { Read(arrival); });
  arrival->timeout =
      std::make_unique<Timer>(services_.reactor, [this, arrival] { OnSilence(arrival); });
  arrival->timeout->Set(services_.settings.crowded_timeout());
  Regulate();
}

void Port::Read(Arrivals::iterator arrival) {
  Message request;
  const int error = arrival->stream->Receive(request);
  if (error == EAGAIN) return;
  if (error == 0 && request.type == MessageType::kRequest) {
    ++unclaimed_;
    on_request_(
        std::make_unique<Connection>(services_, std::move(arrival->stream), std::move(request)));
  } else if (error == 0 || error == EPROTO) {
    const SocketAddress peer = SocketAddress::PeerOf(arrival->stream->socket().fd());
    Log(LogLevel::kInfo, "rdmacm: %s sent something that is no request",
        FormatIpAddress(peer.host).c_str());
  }
  Drop(arrival);
}

// The requester may have been stopped just after it connected.
void Port::OnSilence(Arrivals::iterator arrival) {
  const Settings& settings = services_.settings;
  arrival->silence += settings.crowded_timeout();
  if (arrivals_.size() == kMaxArrivals || arrival->silence >= settings.timeout)
    return Drop(arrival);
  arrival->timeout->Set(settings.crowded_timeout());
}

void Port::Drop(Arrivals::iterator arrival) {
  arrivals_.erase(arrival);
  Regulate();
}

// Arrivals do not count against the backlog, or one idle stranger would stop a backlog of 1.
void Port::Regulate() { SetAccepting(arrivals_.size() < kMaxArrivals && unclaimed_ < backlog_); }

void Port::SetAccepting(bool accepting) {
  if (std::exchange(accepting_, accepting) == accepting) return;
  for (const auto& socket : sockets_) {
    if (accepting) {
      socket->Watch(EPOLLIN, [this, &listener = *socket] { Accept(listener); });
    } else {
      socket->Unwatch();
    }
  }
}

}  // namespace metaroce::cm
