// Messages over TCP. Each frame is, in network order:
//
//   "MRC" (3)  version (1)  kind (1)  payload length (3)  payload
//
// With a key, each is one record of a crypto::SealedStream.

#ifndef METAROCE_LIB_CHANNEL_FRAME_STREAM_H_
#define METAROCE_LIB_CHANNEL_FRAME_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/crypto/sealed_stream.h"
#include "base/net/tcp.h"
#include "base/net/wait.h"

namespace metaroce {

// Tells when the two ends have made different calls, before one misreads the other's bytes.
enum class FrameKind : uint8_t { kMessage, kAddress, kBuffer, kBarrier };

class FrameStream {
 public:
  using Role = crypto::SealedStream::Role;

  FrameStream(TcpConnection connection, const crypto::Keys& keys, Role role);

  // With a key, the first waits for the peer's greeting. Running out of time partway through a
  // frame ends the sending half of the stream.
  absl::Status Send(FrameKind kind, std::string_view payload, const Deadline& deadline);

  // A part of a frame, or a frame of another kind, stays for a later call.
  absl::StatusOr<std::string> Receive(FrameKind kind, const Deadline& deadline);

  // kOurs is a whole frame, which stays for Receive(), or the signature of another version.
  enum class Opening : uint8_t { kIncomplete, kOurs, kForeign, kOtherKey };
  // Reads what has come of the first frame, without waiting.
  Opening ReadOpening();
  // The cause of kOtherKey.
  absl::Status KeyRefusal() const;

  bool has_key() const { return sealed_.has_value(); }
  // Whether the peer has a key of ours, and so could send nothing before it was accepted.
  bool has_greeted() const { return sealed_ && sealed_->has_greeted(); }
  int fd() const { return socket_.get(); }
  SocketAddress local() const { return SocketAddress::LocalOf(socket_); }
  const std::string& peer() const { return peer_; }

 private:
  // As ReceiveUpTo(), into `inbox_`.
  int Read(size_t size);
  absl::Status AwaitGreeting(const Deadline& deadline);
  // Reads until `inbox_` has `size` bytes.
  absl::Status Fill(size_t size, FrameKind kind, const Deadline& deadline);
  // Checks as much of the signature as has come, since another protocol may send less than a
  // header.
  absl::Status CheckSignature() const;
  // The kind and the length, once the header has come.
  uint32_t HeaderWord() const;
  absl::Status NotTaken(FrameKind kind, const Deadline& deadline) const;
  absl::Status Lost(int error) const;

  UniqueFd socket_;
  std::string peer_;
  std::optional<crypto::SealedStream> sealed_;
  // The start of the next frame, and never more than that frame.
  std::string inbox_;
  absl::Status send_failure_;
};

}  // namespace metaroce

#endif  // METAROCE_LIB_CHANNEL_FRAME_STREAM_H_
