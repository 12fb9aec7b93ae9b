#include "lib/channel/frame_listener.h"

#include <algorithm>
#include <vector>

#include "base/clock.h"
#include "base/status.h"

namespace metaroce {

absl::StatusOr<FrameStream> FrameListener::Accept(const Deadline& deadline) {
  if (const auto oldest = unheard_.begin(); oldest != unheard_.end()) {
    FrameStream stream = std::move(static_cast<FrameStream&>(*oldest));
    unheard_.Remove(oldest);
    return stream;
  }
  METAROCE_ASSIGN_OR_RETURN(TcpConnection connection, TcpAccept(socket_, deadline, close_on_fork_));
  return FrameStream(std::move(connection), keys_, FrameStream::Role::kServer);
}

absl::StatusOr<FrameStream> FrameListener::AcceptSender(const Deadline& deadline) {
  // Once the time is up it still looks at what is waiting, but a flood must not keep it here.
  for (size_t late_turns = 0; late_turns <= Unheard::kLimit;) {
    const Duration until_room = unheard_.TimeUntilRoom(Now());
    const bool has_room = until_room == Duration::zero();
    std::vector<pollfd> sockets = {{has_room ? socket_.get() : -1, POLLIN, 0}};
    for (const FrameStream& stream : unheard_) sockets.push_back({stream.fd(), POLLIN, 0});
    const Duration left = deadline.remaining();
    const int ready = WaitForEvents(sockets, has_room ? left : std::min(left, until_room));

    auto next = unheard_.begin();
    for (const pollfd& socket : std::span(sockets).subspan(1)) {
      const auto stream = next++;
      if (socket.revents == 0) continue;
      if (std::optional<FrameStream> sender = Hear(stream)) return *std::move(sender);
    }
    if (sockets.front().revents != 0) {
      METAROCE_ASSIGN_OR_RETURN(const Unheard::Iterator stream, AcceptUnheard());
      // At once, since a greeting that was refused has been read, and leaves the socket silent.
      if (stream != unheard_.end()) {
        if (std::optional<FrameStream> sender = Hear(stream)) return *std::move(sender);
      }
    }
    if (left > Duration::zero()) continue;
    if (ready <= 0) break;
    ++late_turns;
  }
  return NobodyConnected(socket_, deadline);
}

absl::StatusOr<FrameListener::Unheard::Iterator> FrameListener::AcceptUnheard() {
  unheard_.MakeRoom();
  absl::StatusOr<TcpConnection> connection =
      TcpAccept(socket_, Deadline(Duration::zero()), close_on_fork_);
  if (connection.ok()) {
    const Time established = EstablishedAt(connection->socket);
    FrameStream stream(*std::move(connection), keys_, FrameStream::Role::kServer);
    const Time could_send = stream.has_greeted() ? Now() : established;
    return unheard_.Add(std::move(stream), could_send);
  }
  const absl::Status& status = connection.status();
  const bool passes = absl::IsDeadlineExceeded(status) ||
                      (absl::IsResourceExhausted(status) && unheard_.LowerLimit());
  if (!passes) return status;
  return unheard_.end();
}

std::optional<FrameStream> FrameListener::Hear(Unheard::Iterator stream) {
  const FrameStream::Opening opening = stream->ReadOpening();
  if (opening == FrameStream::Opening::kIncomplete) return std::nullopt;
  if (opening == FrameStream::Opening::kOtherKey && warnings_.Allows()) {
    ReadLogLevel();
    Log(LogLevel::kError, "refused a client: %s",
        std::string(stream->KeyRefusal().message()).c_str());
  }
  std::optional<FrameStream> sender;
  if (opening == FrameStream::Opening::kOurs)
    sender = std::move(static_cast<FrameStream&>(*stream));
  unheard_.Remove(stream);
  return sender;
}

}  // namespace metaroce
