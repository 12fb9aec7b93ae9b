#include "lib/adapters/rdmacm/tcp_port.h"

#include <chrono>
#include <utility>

#include "lib/adapters/rdmacm/connection.h"
#include "lib/adapters/rdmacm/shortage.h"

namespace metaroce::cm {

TcpPort::TcpPort(Services& services)
    : Port(services), retry_(services.reactor, [this] { UpdateAccepting(); }) {}

std::unique_ptr<Socket> TcpPort::OpenOne(const SocketAddress& local, bool shared) {
  std::unique_ptr<Socket> socket = Socket::Open(services_.reactor, SOCK_STREAM, local);
  // qperf announces its port before it listens, which works on RoCE because requests are retried.
  if (socket != nullptr && !shared && listen(socket->fd().get(), kMaxBacklog) != 0) return nullptr;
  return socket;
}

int TcpPort::Claim() {
  for (const auto& socket : sockets_) {
    if (listen(socket->fd().get(), kMaxBacklog) != 0) return errno;
  }
  return 0;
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
  incoming->host = peer.host;
  incoming->stream =
      std::make_unique<Stream>(std::make_unique<Socket>(services_.reactor, std::move(fd)),
                               services_.settings, Stream::Role::kServer);
  if (incoming->stream->Greet()) incoming->established = Clock::now();
  incoming->stream->socket().Watch(EPOLLIN, [this, incoming] { Read(incoming); });
  incoming->timeout =
      std::make_unique<Timer>(services_.reactor, [this, incoming] { Drop(incoming); });
  incoming->timeout->Set(services_.settings.timeout);
  UpdateAccepting();
  // A greeting that was refused has been read, and leaves the socket silent.
  if (!services_.settings.keys.empty()) Read(incoming);
}

void TcpPort::Read(Unheard::Iterator incoming) {
  Message request;
  const int error = incoming->stream->Receive(request);
  if (error == EAGAIN) return;
  if (error == 0 && request.type == MessageType::kRequest) {
    Queue(std::make_unique<Connection>(services_, std::move(incoming->stream), std::move(request)));
  } else if (error == Stream::kRefused && services_.refusals.Allows()) {
    Log(LogLevel::kError, "rdmacm: refused a client: %s",
        incoming->stream->Refusal(FormatIpAddress(incoming->host)).c_str());
  } else if (error == 0 || error == EPROTO) {
    Log(LogLevel::kInfo, "rdmacm: %s sent something that is no request",
        FormatIpAddress(incoming->host).c_str());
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
  SetAccepting(until_room == Duration::zero() && has_room());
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
