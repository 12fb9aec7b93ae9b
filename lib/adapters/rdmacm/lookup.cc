#include "lib/adapters/rdmacm/lookup.h"

#include <netinet/in.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/random.h"
#include "lib/adapters/rdmacm/datagrams.h"

namespace metaroce::cm {
namespace {

constexpr std::chrono::milliseconds kLongestLookupPause(500);

}  // namespace

Lookup::Lookup(Services& services, std::unique_ptr<Socket> socket, const SocketAddress& peer,
               Message lookup, Reporter reporter)
    : Exchange(services, "UDP", State::kRequestSent),
      socket_(std::move(socket)),
      lookup_(std::move(lookup)),
      timer_(services.reactor, [this] { OnTimer(); }),
      silence_timer_(services.reactor, [this] { ExplainStillTrying(); }) {
  reporter_ = std::move(reporter);
  local_ = SocketAddress::LocalOf(socket_->fd());
  peer_ = peer;
  target_ = NextTarget();
  lookup_.token = SystemRandom();
  lookup_.private_data.resize(PrivateDataLimit(MessageType::kLookup));
  // Otherwise the kernel would not tell of an absent host.
  IsIpv4(local_.host) ? SetOption(socket_->fd(), IPPROTO_IP, IP_RECVERR, 1)
                      : SetOption(socket_->fd(), IPPROTO_IPV6, IPV6_RECVERR, 1);
  socket_->Watch(EPOLLIN, [this] { OnReadable(); });
  silence_timer_.Set(services.settings.silence_notice());
  Send();
}

void Lookup::Send() {
  if (!services_.settings.keys.empty()) ++lookup_.reason;
  timer_.Set(pause_);
  pause_ = std::min<Clock::duration>(2 * pause_, kLongestLookupPause);
  // Connecting keeps the answer from another socket that shares our port.
  const int error = local_ == target_ ? ECONNREFUSED : target_.Connect(socket_->fd());
  OnError(error != 0 ? error : SendDatagram(*socket_, services_.settings.keys, target_, lookup_));
}

void Lookup::OnReadable() {
  Message answer;
  SocketAddress from;
  absl::Status refusal;
  const int error = ReceiveDatagram(*socket_, services_.settings.keys, answer, from, &refusal);
  if (!refusal.ok()) {
    Explain(LogLevel::kError, std::string(refusal.message()).c_str());
    return Finish(-EKEYREJECTED, nullptr);
  }
  // The socket stays ready while the details of an error are queued.
  while (error != 0 && recv(socket_->fd().get(), nullptr, 0, MSG_ERRQUEUE) >= 0) continue;
  if (error != 0) return OnError(error);
  if (answer.type != MessageType::kAnswer || answer.token != lookup_.token) return;
  if (answer.reason == kLookupChallenge) {
    if (std::exchange(lookup_.serial, answer.serial) != answer.serial) Send();
    return;
  }
  if (answer.reason == 0) offer_ = answer;
  Finish(answer.reason, &answer);
}

// Other errors count as the loss of one datagram.
void Lookup::OnError(int error) {
  if (error == EHOSTUNREACH || error == ENETUNREACH) return FailUnreachable(error);
  if (error != ECONNREFUSED) return;
  target_ = NextTarget();
  timer_.Set(kRetryPause);
  // The server may be about to bind; see Connection::PrepareRetry().
  if (Clock::now() < start_ + services_.settings.connect_retry_timeout()) return;
  ExplainRefusal(error);
  const Message none = {.type = MessageType::kAnswer};
  Finish(kLookupNoListener, &none);
}

void Lookup::OnTimer() {
  Clock::now() < start_ + services_.settings.timeout ? Send() : FailUnreachable(ETIMEDOUT);
}

void Lookup::FailUnreachable(int error) {
  ExplainGivingUp(error);
  Finish(-error, nullptr);
}

void Lookup::Finish(int status, const Message* answer) {
  state_ = State::kEnded;
  socket_->Unwatch();
  timer_.Cancel();
  silence_timer_.Cancel();
  reporter_(status == 0 ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_UNREACHABLE, status, answer);
}

}  // namespace metaroce::cm
