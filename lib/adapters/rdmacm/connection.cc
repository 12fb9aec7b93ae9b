#include "lib/adapters/rdmacm/connection.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace metaroce::cm {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kBackupRepeat(200);
constexpr milliseconds kTimeWait(1000);

// While the process is stopped or throttled its QP cannot take an ack. That uses up only one step.
constexpr int kDrainSteps = 5;

// The steps together give time for half a dozen of the transport's timeouts, on a busy host.
Clock::duration DrainStep(const Stream* stream) {
  constexpr milliseconds kLeast(50);
  constexpr milliseconds kMost(1000);
  if (stream == nullptr) return kLeast / kDrainSteps;
  return std::min<Clock::duration>(kLeast + 8 * stream->RoundTrip(), kMost) / kDrainSteps;
}

bool PeerClosed(int error) { return error == kEndOfStream || error == ECONNRESET; }

}  // namespace

Connection::Connection(Services& services, State state)
    : Exchange(services, "TCP", state),
      timer_(services.reactor, [this] { OnTimer(); }),
      silence_timer_(services.reactor,
                     [this] {
                       if (state_ == State::kConnecting) ExplainStillTrying();
                     }),
      token_(
          services.backup_sockets.Register([this](MessageType type) { OnBackupMessage(type); })) {
  timer_.Set(services.settings.timeout);
}

Connection::Connection(Services& services, std::unique_ptr<Socket> socket,
                       const SocketAddress& peer, Message request, Reporter reporter)
    : Connection(services, State::kConnecting) {
  reporter_ = std::move(reporter);
  request_ = std::move(request);
  local_ = SocketAddress::LocalOf(socket->fd());
  peer_ = peer;
  stream_ = std::make_unique<Stream>(std::move(socket), services.settings, Stream::Role::kClient);
  give_up_ = Clock::now() + services.settings.connect_retry_timeout();
  silence_timer_.Set(services.settings.silence_notice());
  Connect();
}

Connection::Connection(Services& services, std::unique_ptr<Stream> stream, Message request)
    : Connection(services, State::kRequested) {
  stream_ = std::move(stream);
  offer_ = std::move(request);
  local_ = SocketAddress::LocalOf(stream_->socket().fd());
  peer_ = SocketAddress::PeerOf(stream_->socket().fd());
  stream_->socket().Watch(EPOLLIN, [this] { OnReadable(); });
}

Connection::~Connection() {
  if (state_ == State::kRequested) Connection::Reject({});
  if (state_ == State::kConnected || state_ == State::kDraining) SendDisconnect();
  services_.backup_sockets.Unregister(token_);
}

// ---- The program's calls

void Connection::Adopt(Reporter reporter) {
  reporter_ = std::move(reporter);
  if (state_ == State::kFailed) FailRejected(kRejectTimeout);
}

int Connection::Accept(const Message& reply) {
  if (state_ != State::kRequested) return EINVAL;
  Offer(reply);
  Enter(State::kAccepted, services_.settings.timeout);
  return 0;
}

int Connection::Reject(const std::vector<uint8_t>& private_data) {
  if (state_ != State::kRequested && state_ != State::kReplied) return EINVAL;
  if (stream_) {
    stream_->Send(
        {.type = MessageType::kReject, .reason = kRejectByConsumer, .private_data = private_data});
  }
  stream_.reset();
  timer_.Cancel();
  state_ = State::kFailed;
  return 0;
}

int Connection::Establish() {
  if (state_ != State::kReplied) return EINVAL;
  if (stream_) stream_->Send({.type = MessageType::kReady});
  state_ = State::kConnected;
  if (peer_left_early_) Drain();
  return 0;
}

int Connection::Disconnect() {
  switch (state_) {
    case State::kAccepted:
    case State::kConnected:
      SendDisconnect();
      give_up_ = Clock::now() + services_.settings.disconnect_timeout();
      Enter(State::kDisconnecting, kBackupRepeat);
      return 0;
    case State::kDraining:
      // The QP is in error now, so no ack can help it.
      SendDisconnect();
      End(0);
      return 0;
    case State::kDisconnecting:
    case State::kEnded:
    case State::kFailed:
      return 0;
    default:
      return EINVAL;
  }
}

// ---- The peer

void Connection::OnConnectResult(int error) {
  if (error == ECONNREFUSED && PrepareRetry()) return;
  if (error != 0) return OnStreamLost(error);
  Offer(request_);
  state_ = State::kRequestSent;
  silence_timer_.Cancel();
  stream_->socket().Watch(EPOLLIN, [this] { OnReadable(); });
}

void Connection::OnReadable() {
  Message message;
  int error = stream_->Receive(message);
  if (error == 0 && !OnMessage(message)) error = EPROTO;
  if (error != 0 && error != EAGAIN) OnStreamLost(error);
}

bool Connection::OnMessage(const Message& message) {
  switch (message.type) {
    case MessageType::kReply:
      if (state_ != State::kRequestSent) return false;
      offer_ = message;
      state_ = State::kReplied;
      timer_.Cancel();
      reporter_(RDMA_CM_EVENT_CONNECT_RESPONSE, 0, &offer_);
      return true;
    case MessageType::kReady:
      // It may have crossed our disconnect message.
      if (state_ != State::kAccepted) return state_ == State::kDisconnecting;
      state_ = State::kConnected;
      timer_.Cancel();
      reporter_(RDMA_CM_EVENT_ESTABLISHED, 0, nullptr);
      return true;
    case MessageType::kReject:
      if (state_ != State::kRequestSent && state_ != State::kAccepted) return false;
      stream_->socket().ResetOnClose();
      Fail(RDMA_CM_EVENT_REJECTED, message.reason, &message);
      return true;
    case MessageType::kDisconnect:
      if (state_ != State::kReplied && state_ < State::kConnected) return false;
      OnPeerLeaving();
      return true;
    default:
      return false;
  }
}

void Connection::OnPeerLeaving() {
  if (state_ == State::kReplied) {
    peer_left_early_ = true;
  } else if (state_ == State::kConnected) {
    Drain();
  } else if (state_ == State::kDisconnecting) {
    if (stream_) stream_->socket().ResetOnClose();
    End(0);
  }
}

void Connection::OnStreamLost(int error) {
  // A reset may only mean that the peer's TCP gave up first, on a plane that has since come back.
  const bool is_final = error == kEndOfStream || error == EPROTO;
  if (state_ == State::kConnected &&
      (is_final || !services_.backup_sockets.CanReach(offer_.backups))) {
    Drain();
  }
  const std::string refusal = error == Stream::kRefused ? stream_->Refusal("the server") : "";
  stream_.reset();
  switch (state_) {
    case State::kConnecting:
    case State::kRequestSent:
      if (error == Stream::kRefused) {
        Explain(LogLevel::kError, refusal.c_str());
        return Fail(RDMA_CM_EVENT_CONNECT_ERROR, -error);
      }
      if (error == ECONNREFUSED || PeerClosed(error)) {
        ExplainRefusal(error);
        return FailRejected(kRejectNoListener);
      }
      if (error != EPROTO) return Fail(RDMA_CM_EVENT_UNREACHABLE, -error);
      Explain(
          LogLevel::kError,
          "what listens there is not this version of this library; see METAROCE_CM_PORT_OFFSET");
      return Fail(RDMA_CM_EVENT_CONNECT_ERROR, -error);
    case State::kRequested:
      return FailRejected(kRejectTimeout);
    case State::kReplied:
    case State::kAccepted:
      if (peer_left_early_) return;
      if (PeerClosed(error)) return FailRejected(kRejectByConsumer);
      return Fail(error == EPROTO ? RDMA_CM_EVENT_CONNECT_ERROR : RDMA_CM_EVENT_UNREACHABLE,
                  -error);
    case State::kConnected:
      Explain(LogLevel::kInfo, "the connection is lost, so the peer is sought on the other planes");
      // A reset most often means that its process has ended.
      give_up_ = Clock::now() + (PeerClosed(error) ? services_.settings.disconnect_timeout()
                                                   : services_.settings.timeout);
      return Probe();
    case State::kDisconnecting:
      if (is_final || PeerClosed(error)) End(0);
      return;
    default:
      return;
  }
}

void Connection::OnBackupMessage(MessageType type) {
  if (type == MessageType::kDisconnect) return OnPeerLeaving();
  if (state_ != State::kConnected) return;
  if (type == MessageType::kProbe) {
    services_.backup_sockets.Send(offer_.backups, offer_.token, MessageType::kAlive);
  } else if (type == MessageType::kAlive && !stream_) {
    give_up_ = Clock::now() + services_.settings.timeout;
    timer_.Set(services_.settings.keepalive());
  }
}

void Connection::OnTimer() {
  switch (state_) {
    case State::kRefused:
      return Connect();
    case State::kRequested:
      return FailRejected(kRejectTimeout);
    case State::kConnected:
      return Clock::now() < give_up_ ? Probe() : Drain();
    case State::kDisconnecting:
      if (Clock::now() >= give_up_) return End(-ETIMEDOUT);
      services_.backup_sockets.Send(offer_.backups, offer_.token, MessageType::kDisconnect);
      return timer_.Set(kBackupRepeat);
    case State::kDraining:
      if (++drain_steps_ < kDrainSteps) return Drain();
      SendDisconnect();
      return End(0);
    case State::kEnded:
      return reporter_(RDMA_CM_EVENT_TIMEWAIT_EXIT, 0, nullptr);
    case State::kRequestSent:
      Explain(
          LogLevel::kError,
          "no answer to the request: the program there has not listened or accepted, or the port "
          "is another service's; see METAROCE_CM_PORT_OFFSET");
      [[fallthrough]];
    default:
      return Fail(RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
  }
}

// ---- Steps

void Connection::Enter(State state, Clock::duration timeout) {
  state_ = state;
  timer_.Set(timeout);
}

void Connection::Connect() {
  Enter(State::kConnecting, services_.settings.timeout);
  const UniqueFd& fd = stream_->socket().fd();
  const SocketAddress to = NextTarget();
  // TCP would let a socket connect to itself.
  const int error = local_ == to ? ECONNREFUSED : to.Connect(fd);
  if (error != EINPROGRESS) return OnConnectResult(error);
  stream_->socket().Watch(EPOLLOUT,
                          [this, &fd] { OnConnectResult(GetOption(fd, SOL_SOCKET, SO_ERROR)); });
}

// perftest's server binds its port while its client resolves the address, and relies on being done
// first. Resolving is quicker here, so a refused connection is tried again for a while.
bool Connection::PrepareRetry() {
  if (Clock::now() >= give_up_) return false;
  std::unique_ptr<Socket> socket = Socket::Open(services_.reactor, SOCK_STREAM, local_);
  if (socket == nullptr) return false;
  stream_ = std::make_unique<Stream>(std::move(socket), services_.settings, Stream::Role::kClient);
  Enter(State::kRefused, kRetryPause);
  return true;
}

void Connection::Offer(Message message) {
  message.token = token_;
  message.backups = services_.backup_sockets.Addresses();
  stream_->Send(message);
}

void Connection::Probe() {
  services_.backup_sockets.Send(offer_.backups, offer_.token, MessageType::kProbe);
  timer_.Set(kBackupRepeat);
}

// The peer's disconnect message can overtake its last ack, or the ack can be lost. If our program
// got the event at once, it would flush a send that the peer has received. So the event is put off
// while our QP retransmits. Our own disconnect message is put off too, so that a peer which waits
// for it keeps its QP meanwhile.
void Connection::Drain() { Enter(State::kDraining, DrainStep(stream_.get())); }

void Connection::SendDisconnect() const {
  if (stream_) stream_->Send({.type = MessageType::kDisconnect});
  services_.backup_sockets.Send(offer_.backups, offer_.token, MessageType::kDisconnect);
}

void Connection::End(int status) {
  stream_.reset();
  Enter(State::kEnded, kTimeWait);
  reporter_(RDMA_CM_EVENT_DISCONNECTED, status, nullptr);
}

void Connection::Fail(rdma_cm_event_type type, int status, const Message* cause) {
  if (state_ == State::kConnecting && type == RDMA_CM_EVENT_UNREACHABLE) ExplainGivingUp(-status);
  stream_.reset();
  timer_.Cancel();
  state_ = State::kFailed;
  if (reporter_) reporter_(type, status, cause);
}

// On RoCE every rejection has private data, if only zeros.
void Connection::FailRejected(uint16_t reason) {
  const Message rejection = {.type = MessageType::kReject};
  Fail(RDMA_CM_EVENT_REJECTED, reason, &rejection);
}

}  // namespace metaroce::cm
