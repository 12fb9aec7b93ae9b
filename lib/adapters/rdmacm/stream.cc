#include "lib/adapters/rdmacm/stream.h"

#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>
#include <span>
#include <utility>
#include <vector>

#include "base/net/tcp.h"

namespace metaroce::cm {
namespace {

constexpr size_t kLongestMessage =
    Message::kFixedBytes + kMaxBackups * Message::kBackupBytes + kMaxPrivateData;

}  // namespace

Stream::Stream(std::unique_ptr<Socket> socket, const Settings& settings, Role role)
    : socket_(std::move(socket)) {
  SetUpConnection(socket_->fd(), std::chrono::ceil<std::chrono::seconds>(settings.keepalive()));
  SetOption(socket_->fd(), IPPROTO_TCP, TCP_USER_TIMEOUT, settings.timeout.count());
  if (!settings.keys.empty()) sealed_.emplace(settings.keys, role, kLongestMessage);
}

void Stream::Send(const Message& message) {
  const std::vector<std::byte> bytes = Encode(message);
  unsent_.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  Flush();
}

// Only a request can be waiting, since every other message follows one from the peer.
void Stream::Flush() {
  if (unsent_.empty() || (sealed_ && sealed_->Greet(socket_->fd()) != 0)) return;
  const std::string bytes = sealed_ ? sealed_->Seal(unsent_) : unsent_;
  unsent_.clear();
  send(socket_->fd().get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

int Stream::Read(size_t size) {
  if (sealed_) return sealed_->ReceiveUpTo(socket_->fd(), size, buffer_);
  const int error = ReceiveUpTo(socket_->fd(), size, buffer_);
  if (!buffer_.starts_with(crypto::SealedStream::kSignature)) return error;
  crypto::SealedStream::GreetWithoutKey(socket_->fd());
  return kRefused;
}

int Stream::Receive(Message& message) {
  const int error = Read(Message::kPrefixBytes);
  Flush();
  if (error != 0) return error;
  const size_t length =
      MessageLength(std::as_bytes(std::span(buffer_)).first<Message::kPrefixBytes>());
  if (length == 0) return EPROTO;
  if (const int later_error = Read(length)) return later_error;
  const std::string bytes = std::exchange(buffer_, {});
  return Decode(std::as_bytes(std::span(bytes)), message) ? 0 : EPROTO;
}

std::string Stream::Refusal(const std::string& peer) const {
  return std::string(
      (sealed_ ? sealed_->Refusal(peer) : crypto::SealedStream::RefusalWithoutKey(peer)).message());
}

std::chrono::microseconds Stream::RoundTrip() const {
  const auto info = GetOption<tcp_info>(socket_->fd(), IPPROTO_TCP, TCP_INFO);
  return std::chrono::microseconds(info.tcpi_rtt);
}

}  // namespace metaroce::cm
