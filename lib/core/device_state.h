#ifndef METAROCE_LIB_CORE_DEVICE_STATE_H_
#define METAROCE_LIB_CORE_DEVICE_STATE_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/process/exit.h"
#include "base/process/fork.h"
#include "cc/receive_load.h"
#include "lib/core/events.h"
#include "lib/core/known_planes.h"
#include "lib/core/peer_senders.h"
#include "lib/core/regions.h"
#include "lib/core/shards.h"
#include "lib/core/stat/server.h"
#include "metaroce/config.h"
#include "metaroce/device.h"
#include "transport/path/link_queue.h"

namespace metaroce::internal {

// An open device: its shards, and what they share. It lives until the last handle that depends on
// it has been destroyed. No member needs a lock.
class DeviceState {
 public:
  static absl::StatusOr<std::shared_ptr<DeviceState>> Open(Config config, Environment environment);
  DeviceState(const DeviceState&) = delete;
  DeviceState& operator=(const DeviceState&) = delete;
  ~DeviceState();

  // Every call checks this before it takes a lock, which it might never get: in a forked child, or
  // on a thread that is inside the device already, as one that calls exit() from a callback or a
  // signal handler is.
  bool usable() const { return !home_.inherited() && !DeviceLock::AnyHeldByThisThread(*this); }
  bool inherited() const { return home_.inherited(); }
  absl::Status CheckUsable() const { return usable() ? absl::OkStatus() : Unusable(); }

  const Config& config() const { return config_; }
  // As the program chose it. ProviderInfo::name is "udp" for all that use that encapsulation.
  const std::string& provider_name() const { return provider_name_; }
  bool has_real_clock() const { return !clock_; }
  Time Now() const { return clock_ ? clock_() : std::chrono::steady_clock::now(); }
  Time opened() const { return opened_; }
  // Whether a queue for which the program names no shard may get one of its own.
  bool spreads_queues() const;
  const std::function<uint64_t()>& random() const { return random_; }
  uint32_t NewDomain() { return ++domains_; }

  Shards& shards() { return shards_; }
  Regions& regions() { return regions_; }
  Events& events() { return events_; }

 private:
  DeviceState(Config config, Environment environment);

  absl::StatusOr<std::unique_ptr<Shard>> MakeShard(size_t index);
  absl::Status CheckControllers();
  [[gnu::cold]] absl::Status Unusable() const;
  void Linger();

  HomeProcess home_;
  const Config config_;
  const std::function<Time()> clock_;
  const std::function<uint64_t()> random_;
  const transport::Controllers controllers_;
  std::string provider_name_;
  Time opened_ = {};
  std::unique_ptr<Provider> first_provider_;  // Until its shard is made.
  std::atomic<uint32_t> domains_ = 0;
  transport::LinkQueues link_queues_;
  cc::ReceiveLoad receive_load_;
  PeerSenders peer_senders_;
  KnownPlanes simulated_planes_;
  Events events_;
  Shards shards_;
  Regions regions_{*this, shards_};
  std::optional<ExitHook> exit_hook_;
  std::unique_ptr<StatServer> stat_server_;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_DEVICE_STATE_H_
