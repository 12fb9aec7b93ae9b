// A small TCP helper, for programs that have no other way to exchange addresses and keys. Calls
// block, each for at most its timeout, and one thread at a time may use an object. Unlike a device,
// an object passes to a forked child as a socket does: either process may use it, and it closes
// when both have closed it.
//
// Given a Config with a `psp_key_file`, it is authenticated and encrypted with that key, and
// otherwise neither. A client's first call then waits until the server has accepted, and a peer
// with another key, or with none, gives PermissionDenied.

#ifndef METAROCE_CHANNEL_H_
#define METAROCE_CHANNEL_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "metaroce/address.h"
#include "metaroce/buffer.h"
#include "metaroce/config.h"
#include "metaroce/time.h"

namespace metaroce {

class Channel {
 public:
  static constexpr Duration kDefaultTimeout = std::chrono::minutes(2);
  static constexpr size_t kMaxMessageBytes = size_t{1} << 20;

  // Keeps trying while nothing listens, so the two ends may start in either order.
  static absl::StatusOr<Channel> Connect(const std::string& host, uint16_t port,
                                         Duration timeout = kDefaultTimeout);
  static absl::StatusOr<Channel> Connect(const std::string& host, uint16_t port,
                                         const Config& config, Duration timeout = kDefaultTimeout);
  // For a peer that should be listening already: keeps trying only while the host is silent.
  // Returns NotFound if the connection is refused.
  static absl::StatusOr<Channel> ConnectToListening(const std::string& host, uint16_t port,
                                                    Duration timeout = kDefaultTimeout);
  static absl::StatusOr<Channel> ConnectToListening(const std::string& host, uint16_t port,
                                                    const Config& config,
                                                    Duration timeout = kDefaultTimeout);

  Channel(Channel&&) noexcept;
  Channel& operator=(Channel&&) noexcept;
  ~Channel();

  absl::Status Send(std::string_view message, Duration timeout = kDefaultTimeout);
  // Returns DeadlineExceeded, with nothing lost, if no whole message came in time; a zero timeout
  // only looks. Returns Unavailable, naming the peer, once it has closed or died.
  absl::StatusOr<std::string> Receive(Duration timeout = kDefaultTimeout);

  // Each sends our value and returns the peer's.
  absl::StatusOr<Address> Exchange(const Address& ours, Duration timeout = kDefaultTimeout);
  absl::StatusOr<RemoteBuffer> Exchange(const RemoteBuffer& ours,
                                        Duration timeout = kDefaultTimeout);
  // Returns once the peer has called it too.
  absl::Status Barrier(Duration timeout = kDefaultTimeout);

  // Our own IP address on this connection, which suits a device's plane.
  std::string local_host() const;
  // The peer's address as text: "10.0.0.2:18515".
  std::string peer() const;

 private:
  friend class Listener;
  struct State;

  explicit Channel(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

class Listener {
 public:
  // With kClose, a forked child has neither the listener nor the channels that it accepted, so they
  // close when this process ends. The child must not use them.
  enum class OnFork : uint8_t { kKeep, kClose };

  // `host` is a local address or name; "::" takes all of them, IPv4 too. Port 0 takes a free port.
  static absl::StatusOr<Listener> Open(const std::string& host, uint16_t port,
                                       OnFork on_fork = OnFork::kKeep);
  static absl::StatusOr<Listener> Open(const std::string& host, uint16_t port, const Config& config,
                                       OnFork on_fork = OnFork::kKeep);

  Listener(Listener&&) noexcept;
  Listener& operator=(Listener&&) noexcept;
  ~Listener();

  uint16_t port() const;
  // The next connection, whatever it is.
  absl::StatusOr<Channel> Accept(Duration timeout = Duration::max());
  // For clients that begin with Send(), Exchange() or Barrier(): the next whose first message has
  // come. Health checks, port scans, silent clients and those without the key are passed over.
  absl::StatusOr<Channel> AcceptSender(Duration timeout = Duration::max());

 private:
  struct State;

  explicit Listener(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace metaroce

#endif  // METAROCE_CHANNEL_H_
