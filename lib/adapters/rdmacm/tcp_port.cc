#include "lib/adapters/rdmacm/tcp_port.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "lib/adapters/rdmacm/shortage.h"

namespace metaroce::cm {
namespace {

constexpr int kMaxBacklog = 1024;  // The kernel's, for RoCE.

}  // namespace

TcpPort::TcpPort(Services& services)
    : services_(services), retry_(services.reactor, [this] { UpdateAccepting(); }) {}

int TcpPort::Bind(std::span<const SocketAddress> hosts, uint16_t tcp_port, bool shared) {
  int error = EADDRINUSE;
  for (int tries = tcp_port == 0 ? 32 : 1; tries > 0 && error == EADDRINUSE; --tries) {
    sockets_.clear();
    error = BindAll(hosts, tcp_port, shared);
  }
  return error;
}

int TcpPort::BindAll(std::span<const SocketAddress> hosts, uint16_t tcp_port, bool shared) {
  for (SocketAddress host : hosts) {
    host.port = tcp_port;
    std::unique_ptr<Socket> socket = Socket::Open(services_.reactor, SOCK_STREAM, host);
    if (socket == nullptr) {
      // A plane may have lost its address, or the host may lack IPv6.
      if (errno == EADDRNOTAVAIL || errno == EAFNOSUPPORT) continue;
      return errno;
    }
    // qperf announces its port before it listens, which works on RoCE because requests are retried.
    if (!shared && listen(socket->fd().get(), kMaxBacklog) != 0) return errno;
    tcp_port = SocketAddress::LocalOf(socket->fd()).port;
    if (services_.settings.ToProgramPort(tcp_port) == 0) return EADDRINUSE;
    sockets_.push_back(std::move(socket));
  }
  tcp_port_ = tcp_port;
  return sockets_.empty() ? EADDRNOTAVAIL : 0;
}

void TcpPort::CloseIpv4() {
  std::erase_if(sockets_, [](const auto& socket) {
    return IsIpv4(SocketAddress::LocalOf(socket->fd()).host);
  });
}

int TcpPort::Listen(int backlog, RequestHandler on_request) {
  for (const auto& socket : sockets_) {
    if (listen(socket->fd().get(), kMaxBacklog) != 0) return errno;
  }
  backlog_ = backlog <= 0 ? kMaxBacklog : std::min(backlog, kMaxBacklog);
  on_request_ = std::move(on_request);
  UpdateAccepting();
  return 0;
}

void TcpPort::UnlessRequestedWithin(Clock::duration time, Handler handler) {
  no_request_.emplace(services_.reactor, std::move(handler)).Set(time);
}

void TcpPort::OnRequestTaken() {
  --queued_requests_;
  UpdateAccepting();
}

void TcpPort::Accept(const Socket& listener) {
  incoming_.MakeRoom();
  SocketAddress peer;
  UniqueFd fd = AcceptSocket(listener.fd(), peer);
  if (!fd.valid()) {
    if (errno == EAGAIN || errno == ECONNABORTED) return;
    if (errno == EMFILE && incoming_.LowerLimit()) return UpdateAccepting();
    // Out of descriptors, most likely, and the listener stays readable.
    if (!std::exchange(stalled_, true)) ExplainShortage(errno, "accept a connection");
    SetAccepting(false);
    retry_.Set(std::chrono::milliseconds(100));
    return;
  }
  stalled_ = false;
  const auto incoming = incoming_.Add({}, EstablishedAt(fd));
  incoming->stream = std::make_unique<Stream>(
      std::make_unique<Socket>(services_.reactor, std::move(fd)), services_.settings);
  incoming->stream->socket().Watch(EPOLLIN, [this, incoming] { Read(incoming); });
  incoming->timeout =
      std::make_unique<Timer>(services_.reactor, [this, incoming] { Drop(incoming); });
  incoming->timeout->Set(services_.settings.timeout);
  UpdateAccepting();
}

void TcpPort::Read(Unheard::Iterator incoming) {
  Message request;
  const int error = incoming->stream->Receive(request);
  if (error == EAGAIN) return;
  if (error == 0 && request.type == MessageType::kRequest) {
    ++queued_requests_;
    no_request_.reset();
    on_request_(
        std::make_unique<Connection>(services_, std::move(incoming->stream), std::move(request)));
  } else if (error == 0 || error == EPROTO) {
    const SocketAddress peer = SocketAddress::PeerOf(incoming->stream->socket().fd());
    Log(LogLevel::kInfo, "rdmacm: %s sent something that is no request",
        FormatIpAddress(peer.host).c_str());
  }
  Drop(incoming);
}

void TcpPort::Drop(Unheard::Iterator incoming) {
  incoming_.Remove(incoming);
  UpdateAccepting();
}

// A connection counts against the backlog only once its request has come. Otherwise one that
// sends nothing would fill a backlog of 1.
void TcpPort::UpdateAccepting() {
  const Duration until_room = incoming_.TimeUntilRoom(Clock::now());
  if (until_room > Duration::zero()) retry_.Set(until_room);
  SetAccepting(until_room == Duration::zero() && queued_requests_ < backlog_);
}

void TcpPort::SetAccepting(bool accepting) {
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
