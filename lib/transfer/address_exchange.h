// TCP has one use in this layer: it turns "host:port" into an endpoint's PublicAddress.

#ifndef METAROCE_LIB_TRANSFER_ADDRESS_EXCHANGE_H_
#define METAROCE_LIB_TRANSFER_ADDRESS_EXCHANGE_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <thread>

#include "absl/status/statusor.h"
#include "base/net/wait.h"
#include "lib/channel/frame_listener.h"
#include "lib/transfer/protocol.h"

namespace metaroce::transfer::internal {

// Answers on a thread of its own, until it is destroyed.
class AddressServer {
 public:
  // It is given our own end of the client's TCP connection.
  using Source = std::function<absl::StatusOr<PublicAddress>(const SocketAddress& local)>;

  static absl::StatusOr<std::unique_ptr<AddressServer>> Open(const std::string& host, uint16_t port,
                                                             const Config& config);
  ~AddressServer();

  const SocketAddress& local() const { return local_; }
  absl::Status Start(Source source);

 private:
  AddressServer(UniqueFd socket, crypto::Keys keys);

  void Serve(const Source& source);

  const SocketAddress local_;
  const int socket_;
  FrameListener listener_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

struct FetchedAddress {
  PublicAddress server;
  SocketAddress local;  // Our end of the TCP connection.
};

absl::StatusOr<FetchedAddress> FetchAddress(std::string_view host_and_port, const Config& config,
                                            const Deadline& deadline);

}  // namespace metaroce::transfer::internal

#endif  // METAROCE_LIB_TRANSFER_ADDRESS_EXCHANGE_H_
