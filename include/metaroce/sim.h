// The `sim` provider: hosts on a simulated network, in virtual time, in one thread. Devices opened
// on it run the same engine as any other, and a run repeats exactly from its seed.

#ifndef METAROCE_SIM_H_
#define METAROCE_SIM_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "metaroce/config.h"
#include "metaroce/device.h"
#include "metaroce/provider.h"
#include "metaroce/time.h"

namespace metaroce {

// Each plane is one switch, with a link to every host and a queue in front of each link.
struct SimOptions {
  size_t planes = 1;
  double link_gbps = 100;
  // From host to host, beside the time on the links and in the queue.
  Duration delay = std::chrono::microseconds(5);
  size_t max_pdu = 9000;
  // A datagram that finds more than this in the switch's queue is dropped, or marked.
  size_t queue_bytes = size_t{4} << 20;
  size_t ecn_bytes = size_t{256} << 10;
  // What the hosts declare as ProviderInfo::receive_capacity_bytes.
  size_t receive_capacity_bytes = 0;
  Time start = Time(std::chrono::seconds(1));
  uint64_t seed = 1;
};

// A datagram as it leaves a host. Hosts are numbered from 0 in the order they were added.
struct SimPacket {
  size_t from_host = 0;
  size_t to_host = 0;
  // A tap may change the bytes and the traffic class, and set the fields below.
  Datagram datagram = {};
  bool drop = false;
  Duration extra_delay = Duration::zero();
};

class SimNetwork {
 public:
  explicit SimNetwork(const SimOptions& options = {});
  SimNetwork(SimNetwork&&) noexcept;
  SimNetwork& operator=(SimNetwork&&) noexcept;
  ~SimNetwork();

  // Adds a host and opens a device on it, with manual progress and a seed drawn from the network's.
  // Run() drives it until its last handle is gone, after which the host drops what it gets.
  absl::StatusOr<Device> AddDevice(Config config = {});

  // Adds a host that the caller works by hand, for example to play a peer packet by packet.
  std::unique_ptr<Provider> AddHost();

  // Sees each datagram that any host sends.
  void SetTap(std::function<void(SimPacket&)> tap);

  // While a host is paused its device is not driven, and its datagrams wait for it.
  void SetPaused(size_t host, bool paused);

  // Runs the devices and the clock until `done`, which is asked after each step, returns true, or
  // until `limit` has passed. Returns whether it was done.
  bool RunUntil(const std::function<bool()>& done, Duration limit);
  void RunFor(Duration duration);

  Time now() const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace metaroce

#endif  // METAROCE_SIM_H_
