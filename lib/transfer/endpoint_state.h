#ifndef METAROCE_LIB_TRANSFER_ENDPOINT_STATE_H_
#define METAROCE_LIB_TRANSFER_ENDPOINT_STATE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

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
// If the settings name planes there is one device. Otherwise there is one for each list of local
// addresses that a connection has needed.
class EndpointState {
 public:
  using Planes = std::vector<std::string>;

  static absl::StatusOr<std::shared_ptr<EndpointState>> Open(const EndpointOptions& options);
  ~EndpointState() { Stop(/*abort=*/true); }

  const Config& config() const { return config_; }
  const std::shared_ptr<Shared>& shared() const { return shared_; }
  std::optional<uint16_t> port() const { return port_; }
  const std::string& address() const { return address_; }

  // These three need the mutex, and the first an endpoint that is open.
  LocalDevice& first_device() const { return *first_->device; }
  Counters counters() const;
  // The program has done what shows that its buffers are exposed, or has had the time to.
  void FinishStarting();

  // `local` is our end of the TCP connection that brought the address, or else all zeros.
  absl::StatusOr<std::shared_ptr<Connection>> Join(const PublicAddress& server,
                                                   const std::string& name,
                                                   const SocketAddress& local,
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
  absl::StatusOr<OpenDevice*> DeviceOn(const Planes& by_default);
  void DispatchUntilStopped();

  const Config config_;
  const std::shared_ptr<Shared> shared_;
  const Wakeup wakeup_;
  std::optional<uint16_t> port_;
  std::string address_;

  std::map<Planes, OpenDevice> devices_;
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
