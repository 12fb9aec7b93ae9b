// One ethdev port, with one queue each way. It belongs to one device at a time, and is stopped but
// never closed, so that the next device can start it again.
#ifndef METAROCE_PROVIDERS_DPDK_PORT_H_
#define METAROCE_PROVIDERS_DPDK_PORT_H_

#include <net/if.h>
#include <rte_ethdev.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <shared_mutex>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "providers/dpdk/driver.h"
#include "providers/dpdk/headers.h"
#include "providers/dpdk/interrupt_gate.h"

namespace metaroce::dpdk {

struct PortOptions {
  // It is lowered to what the port carries, but that must be `least_mtu` or more.
  uint32_t mtu = 0;
  uint32_t least_mtu = 0;
  bool checksum_offload = false;
  bool multicast = false;
};

struct LinkState {
  bool up = false;
  uint32_t mbps = 0;  // 0 unless it is a cable's.
};

// For an error message: the ports that there are, or how to get one.
std::string PortChoices();

class Port {
 public:
  // The most that one Receive() may be asked for, and so that its caller may keep.
  static constexpr size_t kMaxBurst = 32;

  // One thread at a time.
  static absl::StatusOr<std::unique_ptr<Port>> Open(const std::string& name,
                                                    const PortOptions& options);
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port();

  uint16_t id() const { return id_; }
  int socket() const { return rte_eth_dev_socket_id(id_); }
  const MacAddress& mac() const { return mac_; }
  uint32_t mtu() const { return mtu_; }
  bool physical() const { return traits_.physical; }
  bool offloads_checksums() const { return offloads_checksums_; }
  // How many frames can wait to be received.
  uint32_t receive_ring() const { return traits_.own_ring > 0 ? traits_.own_ring : receive_ring_; }
  // How many sent buffers the driver may keep.
  uint32_t transmit_ring() const { return traits_.own_ring > 0 ? 0 : transmit_ring_; }

  LinkState link() const;
  // Frames lost for want of room since the port was opened, where the driver counts them.
  uint64_t Overflows() const;

  size_t Receive(std::span<rte_mbuf*> frames);
  // Returns how many it took, from the front.
  size_t Transmit(std::span<rte_mbuf*> frames);

 private:
  Port(std::string name, uint16_t id, uint64_t owner);

  absl::Status Prepare(const PortOptions& options);
  absl::Status ChooseMtu(const PortOptions& options);
  absl::Status Configure(const rte_eth_dev_info& info, bool checksum_offload);
  absl::Status Start();
  absl::Status ConnectMemif();
  void Stop();
  bool AskKernel(unsigned long request, ifreq& answer) const;
  absl::Status Check(int result, const char* action) const;
  std::shared_lock<std::shared_mutex> Enter() const;

  std::string name_;
  uint16_t id_;
  uint64_t owner_;
  DriverTraits traits_;
  MacAddress mac_ = {};
  uint32_t mtu_ = 0;
  uint16_t receive_ring_ = 2048;
  uint16_t transmit_ring_ = 1024;
  bool offloads_checksums_ = false;
  bool started_ = false;
  bool made_promiscuous_ = false;
  uint64_t earlier_overflows_ = 0;
  UniqueFd kernel_;
  std::unique_ptr<InterruptGate> gate_;
};

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_PORT_H_
