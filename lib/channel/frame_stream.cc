#include "lib/channel/frame_stream.h"

#include <cerrno>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/big_endian.h"
#include "base/status.h"
#include "metaroce/channel.h"

namespace metaroce {
namespace {

// The last byte is the version.
constexpr std::string_view kSignature = "MRC\x01";
constexpr std::string_view kOfAnyVersion = kSignature.substr(0, kSignature.size() - 1);
constexpr size_t kHeaderBytes = 8;
constexpr int kLengthBits = 24;
constexpr uint32_t kLengthMask = (1U << kLengthBits) - 1;
static_assert(Channel::kMaxMessageBytes >> kLengthBits == 0);

const char* Describe(FrameKind kind) {
  switch (kind) {
    case FrameKind::kMessage:
      return "a message";
    case FrameKind::kAddress:
      return "an address";
    case FrameKind::kBuffer:
      return "a buffer";
    case FrameKind::kBarrier:
      return "a barrier";
  }
  return "an unknown frame";
}

std::string BuildFrame(FrameKind kind, std::string_view payload) {
  std::string frame(kSignature);
  frame.resize(kHeaderBytes);
  BigEndianWriter(reinterpret_cast<std::byte*>(&frame[kSignature.size()]))
      .Put<uint32_t>(static_cast<uint32_t>(kind) << kLengthBits | payload.size());
  frame.append(payload);
  return frame;
}

}  // namespace

FrameStream::FrameStream(TcpConnection connection, const crypto::Keys& keys, Role role)
    : socket_(std::move(connection.socket)), peer_(connection.peer.ToString()) {
  if (keys.empty()) return;
  // An error shows again in the next call.
  sealed_.emplace(keys, role, kHeaderBytes + Channel::kMaxMessageBytes).Greet(socket_);
}

int FrameStream::Read(size_t size) {
  if (sealed_) return sealed_->ReceiveUpTo(socket_, size, inbox_);
  const auto is_greeting = [&] { return inbox_.starts_with(crypto::SealedStream::kSignature); };
  const bool was_greeting = is_greeting();
  const int error = ReceiveUpTo(socket_, size, inbox_);
  if (is_greeting() && !was_greeting) crypto::SealedStream::GreetWithoutKey(socket_);
  return error;
}

absl::Status FrameStream::AwaitGreeting(const Deadline& deadline) {
  while (const int error = sealed_->Greet(socket_)) {
    if (error != EAGAIN && error != EINTR) return Lost(error);
    if (!deadline.Wait(socket_.get(), POLLIN)) {
      return absl::DeadlineExceededError(
          absl::StrCat(peer_, " did not say which key it has ", deadline.Describe(),
                       "; it has not accepted the channel, or is not receiving"));
    }
  }
  return absl::OkStatus();
}

absl::Status FrameStream::Send(FrameKind kind, std::string_view payload, const Deadline& deadline) {
  METAROCE_RETURN_IF_ERROR(send_failure_);
  if (payload.size() > Channel::kMaxMessageBytes) {
    return absl::InvalidArgumentError(absl::StrCat("cannot send ", payload.size(), " bytes to ",
                                                   peer_, "; a message may have at most ",
                                                   Channel::kMaxMessageBytes));
  }
  std::string frame = BuildFrame(kind, payload);
  if (sealed_) {
    METAROCE_RETURN_IF_ERROR(AwaitGreeting(deadline));
    // A record that has been made must be sent, so running out of time had better come first.
    if (!deadline.Wait(socket_.get(), POLLOUT)) return NotTaken(kind, deadline);
    frame = sealed_->Seal(frame);
  }
  for (size_t sent = 0; sent < frame.size();) {
    const ssize_t count = send(socket_.get(), &frame[sent], frame.size() - sent, MSG_NOSIGNAL);
    if (count >= 0) {
      sent += count;
    } else if (errno != EAGAIN && errno != EINTR) {
      return Lost(errno);
    } else if (!deadline.Wait(socket_.get(), POLLOUT)) {
      if (sent > 0 || sealed_) {
        shutdown(socket_.get(), SHUT_WR);
        send_failure_ = absl::FailedPreconditionError(
            absl::StrCat("an earlier send to ", peer_, " timed out halfway; open a new channel"));
      }
      return NotTaken(kind, deadline);
    }
  }
  return absl::OkStatus();
}

absl::Status FrameStream::NotTaken(FrameKind kind, const Deadline& deadline) const {
  return absl::DeadlineExceededError(absl::StrCat(peer_, " did not take ", Describe(kind), " ",
                                                  deadline.Describe(), "; it is not receiving"));
}

absl::StatusOr<std::string> FrameStream::Receive(FrameKind kind, const Deadline& deadline) {
  METAROCE_RETURN_IF_ERROR(Fill(kHeaderBytes, kind, deadline));
  const uint32_t word = HeaderWord();
  const size_t length = word & kLengthMask;
  if (length > Channel::kMaxMessageBytes) {
    return absl::DataLossError(absl::StrCat(peer_, " announced ", length,
                                            " bytes; a message may have at most ",
                                            Channel::kMaxMessageBytes));
  }
  if (const auto found = static_cast<FrameKind>(word >> kLengthBits); found != kind) {
    return absl::FailedPreconditionError(
        absl::StrCat(peer_, " sent ", Describe(found), " where we expect ", Describe(kind),
                     "; both ends must make matching calls, in the same order"));
  }
  METAROCE_RETURN_IF_ERROR(Fill(kHeaderBytes + length, kind, deadline));
  return std::exchange(inbox_, {}).substr(kHeaderBytes);
}

FrameStream::Opening FrameStream::ReadOpening() {
  int error = Read(kHeaderBytes);
  if (error == crypto::SealedStream::kRefused) {
    return sealed_->IsForeign(kOfAnyVersion) ? Opening::kForeign : Opening::kOtherKey;
  }
  if (inbox_.starts_with(crypto::SealedStream::kSignature)) return Opening::kOtherKey;
  if (!CheckSignature().ok()) {
    // A version is a small number, so text that happens to begin like the signature is not one.
    const bool ours = inbox_.starts_with(kOfAnyVersion) &&
                      static_cast<uint8_t>(inbox_[kOfAnyVersion.size()]) < '\t';
    return ours ? Opening::kOurs : Opening::kForeign;
  }
  if (error == 0) {
    const size_t length = HeaderWord() & kLengthMask;
    if (length > Channel::kMaxMessageBytes) return Opening::kForeign;
    error = Read(kHeaderBytes + length);
  }
  if (error == 0) return Opening::kOurs;
  return error == EAGAIN || error == EINTR ? Opening::kIncomplete : Opening::kForeign;
}

absl::Status FrameStream::KeyRefusal() const {
  return sealed_ ? sealed_->Refusal(peer_) : crypto::SealedStream::RefusalWithoutKey(peer_);
}

uint32_t FrameStream::HeaderWord() const {
  return BigEndianReader(reinterpret_cast<const std::byte*>(&inbox_[kSignature.size()]))
      .Get<uint32_t>();
}

absl::Status FrameStream::Fill(size_t size, FrameKind kind, const Deadline& deadline) {
  while (true) {
    const int error = Read(size);
    METAROCE_RETURN_IF_ERROR(CheckSignature());
    if (error == 0) return absl::OkStatus();
    if (error != EAGAIN && error != EINTR) return Lost(error);
    if (!deadline.Wait(socket_.get(), POLLIN)) {
      return absl::DeadlineExceededError(
          absl::StrCat(peer_, " did not send ", Describe(kind), " ", deadline.Describe()));
    }
  }
}

absl::Status FrameStream::CheckSignature() const {
  const std::string_view start = std::string_view(inbox_).substr(0, kSignature.size());
  if (kSignature.starts_with(start)) return absl::OkStatus();
  if (start.starts_with(crypto::SealedStream::kSignature)) return KeyRefusal();
  if (start.starts_with(kOfAnyVersion)) {
    return absl::FailedPreconditionError(absl::StrCat(
        peer_, " speaks another version of the channel; run the same release at both ends"));
  }
  return absl::FailedPreconditionError(absl::StrCat(peer_, " is not a metaroce peer: it sent \"",
                                                    absl::CHexEscape(inbox_),
                                                    "\"; check the host and the port"));
}

absl::Status FrameStream::Lost(int error) const {
  if (error == crypto::SealedStream::kRefused) return KeyRefusal();
  if (error == kEndOfStream) {
    return absl::UnavailableError(absl::StrCat(peer_, " closed the channel, or its process ended"));
  }
  return absl::UnavailableError(absl::StrCat(
      "lost the channel to ", peer_, " (", DescribeErrno(error), "); its process may have ended"));
}

}  // namespace metaroce
