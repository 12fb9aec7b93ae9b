#ifndef METAROCE_LIB_TRANSFER_ENDPOINT_STATE_H_
#define METAROCE_LIB_TRANSFER_ENDPOINT_STATE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "base/net/socket_address.h"
#include "base/net/wait.h"
#include "lib/transfer/address_exchange.h"
#include "lib/transfer/connection.h"
#include "lib/transfer/local_device.h"
#include "lib/transfer/rendezvous.h"
#include "lib/transfer/shared.h"
#include "metaroce/transfer.h"

namespace metaroce::transfer::internal {

// An endpoint's devices, and the thread that takes their completions.
//
// If the settings name planes there is one device. Otherwise there is one for each local address
// that a connection has needed, as the commands put theirs on the address of their TCP connection.
class EndpointState {
 public:
  static absl::StatusOr<std::shared_ptr<EndpointState>> Open(const EndpointOptions& options);
  ~EndpointState() { Stop(/*abort=*/true); }

  const std::shared_ptr<Shared>& shared() const { return shared_; }
  std::optional<uint16_t> port() const { return port_; }
  const std::string& address() const { return address_; }

  // These two need the mutex, and the first an endpoint that is open.
  LocalDevice& first_device() const { return *first_->device; }
  Counters counters() const;

  // `local` is our end of the TCP connection that brought the address, if one did.
  absl::StatusOr<std::shared_ptr<Connection>> Join(const PublicAddress& server,
                                                   const std::string& name,
                                                   const std::optional<SocketAddress>& local,
                                                   const Deadline& deadline);
  // It does not flush.
  void Stop(bool abort);

 private:
  struct OpenDevice {
    std::unique_ptr<LocalDevice> device;
    std::unique_ptr<Rendezvous> rendezvous;
  };

  explicit EndpointState(Config config);

  absl::Status Start(const EndpointOptions& options);
  absl::StatusOr<OpenDevice*> DeviceOn(const SocketAddress& local);
  void DispatchUntilStopped();

  const Config config_;
  const std::shared_ptr<Shared> shared_;
  const Wakeup wakeup_;
  std::optional<uint16_t> port_;
  std::string address_;

  // By their address, of which "" stands for the settings' planes.
  std::map<std::string, OpenDevice> devices_;
  OpenDevice* first_ = nullptr;
  Counters final_counters_;
  bool stopped_ = false;

  // For the rest. It comes before the endpoint's.
  std::mutex stop_mutex_;
  std::unique_ptr<AddressServer> server_;
  std::thread thread_;
};

}  // namespace metaroce::transfer::internal

#endif  // METAROCE_LIB_TRANSFER_ENDPOINT_STATE_H_
