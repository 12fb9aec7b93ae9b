#ifndef METAROCE_LIB_CHANNEL_FRAME_LISTENER_H_
#define METAROCE_LIB_CHANNEL_FRAME_LISTENER_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "base/net/unheard_connections.h"
#include "base/process/log.h"
#include "lib/channel/frame_stream.h"

namespace metaroce {

// A listening socket whose connections carry frames.
class FrameListener {
 public:
  FrameListener(UniqueFd socket, bool close_on_fork, crypto::Keys keys)
      : socket_(std::move(socket)), close_on_fork_(close_on_fork), keys_(std::move(keys)) {}

  uint16_t port() const { return SocketAddress::LocalOf(socket_).port; }

  // The next connection, whatever it is.
  absl::StatusOr<FrameStream> Accept(const Deadline& deadline);
  // The next on which a whole frame has come, or the signature of another version. Those that end
  // first, or send anything else, are closed, with a warning if the key is the cause.
  absl::StatusOr<FrameStream> AcceptSender(const Deadline& deadline);

 private:
  using Unheard = UnheardConnections<FrameStream>;

  // The new one, or the end if there is none for now.
  absl::StatusOr<Unheard::Iterator> AcceptUnheard();
  // Returns the stream, which is then no longer unheard, if it has sent its frame.
  std::optional<FrameStream> Hear(Unheard::Iterator stream);

  UniqueFd socket_;
  bool close_on_fork_;
  crypto::Keys keys_;
  Unheard unheard_;
  Throttle warnings_;
};

}  // namespace metaroce

#endif  // METAROCE_LIB_CHANNEL_FRAME_LISTENER_H_
