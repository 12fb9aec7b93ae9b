#ifndef METAROCE_LIB_ADAPTERS_RDMACM_STREAM_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_STREAM_H_

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "base/crypto/sealed_stream.h"
#include "base/net/tcp.h"
#include "lib/adapters/rdmacm/message.h"
#include "lib/adapters/rdmacm/reactor.h"
#include "lib/adapters/rdmacm/settings.h"

namespace metaroce::cm {

// Messages on a TCP connection. With a key, each is a record of a crypto::SealedStream.
class Stream {
 public:
  using Role = crypto::SealedStream::Role;
  // The two ends do not share a key, or a byte was changed on the way.
  static constexpr int kRefused = crypto::SealedStream::kRefused;

  // The connection fails once the peer's host has not answered for `settings.timeout`.
  Stream(std::unique_ptr<Socket> socket, const Settings& settings, Role role);

  Socket& socket() const { return *socket_; }

  // A connection's few messages fit the smallest socket buffer, and Receive() reports a failure.
  // With a key, the first goes only once Receive() has had the peer's greeting.
  void Send(const Message& message);

  // For a server: sends our greeting. Returns whether the client's has come, with a key of ours.
  bool Greet() { return sealed_ && sealed_->Greet(socket_->fd()) == 0; }

  // Returns 0 with a message, EAGAIN until one is whole, or why there will be no more:
  // kEndOfStream, EPROTO, kRefused or the socket's error.
  int Receive(Message& message);
  // The cause of kRefused.
  std::string Refusal(const std::string& peer) const;

  std::chrono::microseconds RoundTrip() const;

 private:
  void Flush();
  int Read(size_t size);

  std::unique_ptr<Socket> socket_;
  std::optional<crypto::SealedStream> sealed_;
  std::string unsent_;
  std::string buffer_;  // The start of the next message.
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_STREAM_H_
