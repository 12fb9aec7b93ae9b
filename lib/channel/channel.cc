#include "metaroce/channel.h"

#include <atomic>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/big_endian.h"
#include "base/net/tcp.h"
#include "base/net/wait.h"
#include "base/process/log.h"
#include "base/status.h"
#include "lib/channel/frame_listener.h"
#include "lib/channel/frame_stream.h"
#include "lib/config/key_file.h"

namespace metaroce {
namespace {

// Address (8), size (8), key (4). A later release may append fields.
constexpr size_t kBufferBytes = 20;

absl::StatusOr<FrameStream> OpenStream(const std::string& host, uint16_t port, const Config& config,
                                       Duration timeout, bool await_listener) {
  METAROCE_ASSIGN_OR_RETURN(const crypto::Keys keys, KeysOf(config));
  METAROCE_ASSIGN_OR_RETURN(TcpConnection connection,
                            TcpConnect(host, port, Deadline(timeout), await_listener));
  return FrameStream(std::move(connection), keys, FrameStream::Role::kClient);
}

}  // namespace

struct Channel::State {
  explicit State(FrameStream opened) : stream(std::move(opened)) {}

  // Repeating a call that ran out of time only waits on, since the peer must hear from us once.
  absl::StatusOr<std::string> Exchange(FrameKind kind, std::string_view ours, Duration timeout) {
    const Deadline deadline(timeout);
    if (unanswered != kind) METAROCE_RETURN_IF_ERROR(stream.Send(kind, ours, deadline));
    absl::StatusOr<std::string> theirs = stream.Receive(kind, deadline);
    unanswered = theirs.ok() ? std::nullopt : std::optional(kind);
    return theirs;
  }

  FrameStream stream;
  std::optional<FrameKind> unanswered;
};

Channel::Channel(std::unique_ptr<State> state) : state_(std::move(state)) {}
Channel::Channel(Channel&&) noexcept = default;
Channel& Channel::operator=(Channel&&) noexcept = default;
Channel::~Channel() = default;

absl::StatusOr<Channel> Channel::Connect(const std::string& host, uint16_t port, Duration timeout) {
  return Connect(host, port, Config(), timeout);
}

absl::StatusOr<Channel> Channel::Connect(const std::string& host, uint16_t port,
                                         const Config& config, Duration timeout) {
  METAROCE_ASSIGN_OR_RETURN(FrameStream stream,
                            OpenStream(host, port, config, timeout, /*await_listener=*/true));
  return Channel(std::make_unique<State>(std::move(stream)));
}

absl::StatusOr<Channel> Channel::ConnectToListening(const std::string& host, uint16_t port,
                                                    Duration timeout) {
  return ConnectToListening(host, port, Config(), timeout);
}

absl::StatusOr<Channel> Channel::ConnectToListening(const std::string& host, uint16_t port,
                                                    const Config& config, Duration timeout) {
  METAROCE_ASSIGN_OR_RETURN(FrameStream stream,
                            OpenStream(host, port, config, timeout, /*await_listener=*/false));
  return Channel(std::make_unique<State>(std::move(stream)));
}

absl::Status Channel::Send(std::string_view message, Duration timeout) {
  return state_->stream.Send(FrameKind::kMessage, message, Deadline(timeout));
}

absl::StatusOr<std::string> Channel::Receive(Duration timeout) {
  return state_->stream.Receive(FrameKind::kMessage, Deadline(timeout));
}

absl::StatusOr<Address> Channel::Exchange(const Address& ours, Duration timeout) {
  static constinit std::atomic_flag warned;
  if (ours.psp_key_ids.empty() == state_->stream.has_key() && !warned.test_and_set()) {
    ReadLogLevel();
    Log(LogLevel::kError,
        "only one of a device and its Channel has a key, so the %s sends in the clear; pass one "
        "Config to Device::Open(), Channel::Connect() and Listener::Open()",
        ours.psp_key_ids.empty() ? "device" : "Channel");
  }
  METAROCE_ASSIGN_OR_RETURN(const std::string bytes,
                            state_->Exchange(FrameKind::kAddress, ours.Serialize(), timeout));
  absl::StatusOr<Address> theirs = Address::Parse(bytes);
  if (theirs.ok()) return theirs;
  return absl::InvalidArgumentError(absl::StrCat("from ", peer(), ": ", theirs.status().message()));
}

absl::StatusOr<RemoteBuffer> Channel::Exchange(const RemoteBuffer& ours, Duration timeout) {
  std::string bytes(kBufferBytes, '\0');
  BigEndianWriter out(reinterpret_cast<std::byte*>(bytes.data()));
  out.Put<uint64_t>(ours.address);
  out.Put<uint64_t>(ours.size);
  out.Put<uint32_t>(ours.key);

  METAROCE_ASSIGN_OR_RETURN(bytes, state_->Exchange(FrameKind::kBuffer, bytes, timeout));
  if (bytes.size() < kBufferBytes) {
    return absl::InvalidArgumentError(absl::StrCat("from ", peer(), ": a buffer is described in ",
                                                   kBufferBytes, " bytes, not ", bytes.size()));
  }
  BigEndianReader in(reinterpret_cast<const std::byte*>(bytes.data()));
  return RemoteBuffer{
      .address = in.Get<uint64_t>(), .size = in.Get<uint64_t>(), .key = in.Get<uint32_t>()};
}

absl::Status Channel::Barrier(Duration timeout) {
  return state_->Exchange(FrameKind::kBarrier, "", timeout).status();
}

std::string Channel::local_host() const { return state_->stream.local().HostText(); }

std::string Channel::peer() const { return state_->stream.peer(); }

struct Listener::State {
  FrameListener listener;
};

Listener::Listener(std::unique_ptr<State> state) : state_(std::move(state)) {}
Listener::Listener(Listener&&) noexcept = default;
Listener& Listener::operator=(Listener&&) noexcept = default;
Listener::~Listener() = default;

absl::StatusOr<Listener> Listener::Open(const std::string& host, uint16_t port, OnFork on_fork) {
  return Open(host, port, Config(), on_fork);
}

absl::StatusOr<Listener> Listener::Open(const std::string& host, uint16_t port,
                                        const Config& config, OnFork on_fork) {
  METAROCE_ASSIGN_OR_RETURN(crypto::Keys keys, KeysOf(config));
  const bool close_on_fork = on_fork == OnFork::kClose;
  METAROCE_ASSIGN_OR_RETURN(UniqueFd socket, TcpListen(host, port, close_on_fork));
  return Listener(
      std::make_unique<State>(State{{std::move(socket), close_on_fork, std::move(keys)}}));
}

uint16_t Listener::port() const { return state_->listener.port(); }

absl::StatusOr<Channel> Listener::Accept(Duration timeout) {
  METAROCE_ASSIGN_OR_RETURN(FrameStream stream, state_->listener.Accept(Deadline(timeout)));
  return Channel(std::make_unique<Channel::State>(std::move(stream)));
}

absl::StatusOr<Channel> Listener::AcceptSender(Duration timeout) {
  METAROCE_ASSIGN_OR_RETURN(FrameStream stream, state_->listener.AcceptSender(Deadline(timeout)));
  return Channel(std::make_unique<Channel::State>(std::move(stream)));
}

}  // namespace metaroce
