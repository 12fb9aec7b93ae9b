#ifndef METAROCE_LIB_TRANSFER_RENDEZVOUS_H_
#define METAROCE_LIB_TRANSFER_RENDEZVOUS_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/transfer/connection.h"
#include "lib/transfer/local_device.h"
#include "lib/transfer/protocol.h"
#include "lib/transfer/shared.h"

namespace metaroce::transfer::internal {

// Exchanges the addresses of control QPs for one device, in datagrams, as client and as server.
class Rendezvous {
 public:
  static absl::StatusOr<std::unique_ptr<Rendezvous>> Open(Shared& shared, LocalDevice& device);

  const PublicAddress& address() const { return address_; }

  // Sends one request on each pair of planes. The caller repeats it until `connection` is
  // connected.
  void Request(const PublicAddress& server, uint64_t nonce, const Connection& connection);

 private:
  Rendezvous(Shared& shared, LocalDevice& device);

  absl::Status Start();
  void PostReceive();
  void Send(Control message, const Destination& to);
  void OnCompletion(const Completion& completion);
  void Handle(const JoinRequest& request);
  absl::StatusOr<Address> Accept(const JoinRequest& request);
  // Null unless it still waits for an answer.
  std::shared_ptr<Connection> FindClient(uint64_t nonce) const;

  Shared& shared_;
  LocalDevice& device_;
  LocalDevice::Subscription subscription_;
  std::vector<char> slots_;
  std::optional<MemoryRegion> region_;
  std::optional<DatagramQueuePair> qp_;
  std::optional<QueuePair> unconnected_;
  PublicAddress address_;
  uint64_t receives_posted_ = 0;
  std::deque<std::weak_ptr<Connection>> accepted_;
};

}  // namespace metaroce::transfer::internal

#endif  // METAROCE_LIB_TRANSFER_RENDEZVOUS_H_
