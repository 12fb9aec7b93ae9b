#ifndef METAROCE_BASE_NET_FRAME_LISTENER_H_
#define METAROCE_BASE_NET_FRAME_LISTENER_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "base/net/frame_stream.h"
#include "base/net/unheard_connections.h"

namespace metaroce {

// A listening socket whose connections carry frames.
class FrameListener {
 public:
  FrameListener(UniqueFd socket, bool close_on_fork)
      : socket_(std::move(socket)), close_on_fork_(close_on_fork) {}

  uint16_t port() const { return SocketAddress::LocalOf(socket_).port; }

  // The next connection, whatever it is.
  absl::StatusOr<FrameStream> Accept(const Deadline& deadline);
  // The next on which a whole frame has come, or the signature of another version. Those that end
  // first, or send anything else, are closed.
  absl::StatusOr<FrameStream> AcceptSender(const Deadline& deadline);

 private:
  using Unheard = UnheardConnections<FrameStream>;

  absl::Status AcceptUnheard();
  // Returns the stream, which is then no longer unheard, if it has sent its frame.
  std::optional<FrameStream> Hear(Unheard::Iterator stream);

  UniqueFd socket_;
  bool close_on_fork_;
  Unheard unheard_;
};

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_FRAME_LISTENER_H_
