#ifndef METAROCE_LIB_TRANSFER_LOCAL_DEVICE_H_
#define METAROCE_LIB_TRANSFER_LOCAL_DEVICE_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "base/net/wait.h"
#include "metaroce/device.h"

namespace metaroce::transfer::internal {

// A device of an endpoint, with a CQ for each shard. It hands each completion to whoever posted the
// request. The endpoint's mutex guards it.
class LocalDevice {
 public:
  using Handler = std::function<void(const Completion&)>;

  // While it lives, the completions with its id go to its handler, which may destroy it. Ids are
  // not reused, so those of a QP that has gone are dropped.
  class Subscription {
   public:
    Subscription(LocalDevice& device, Handler handler);
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription() { device_.handlers_.erase(id_); }

    uint64_t id() const { return id_; }

   private:
    LocalDevice& device_;
    uint64_t id_;
  };

  // `wakeup` is signalled when Dispatch() has work.
  static absl::StatusOr<std::unique_ptr<LocalDevice>> Open(const Config& config,
                                                           const Wakeup& wakeup);

  const Device& device() const { return device_; }
  ProtectionDomain& domain() { return domain_; }

  // Larger numbers than there are shards wrap around.
  absl::StatusOr<CompletionQueue*> Queue(uint32_t shard);
  absl::StatusOr<QueuePair> CreateQueuePair(uint32_t shard, const QueuePairOptions& options);
  // A different number each time, so that connections that use one shard do not all use the same.
  uint32_t NextFirstShard() { return first_shards_++; }

  void Dispatch();

 private:
  LocalDevice(Device device, const Wakeup& wakeup);

  const Wakeup& wakeup_;
  // A bit for each CQ that has notified.
  std::atomic<uint64_t> ready_ = 0;
  Device device_;
  ProtectionDomain domain_;
  std::vector<std::optional<CompletionQueue>> queues_;
  std::unordered_map<uint64_t, Handler> handlers_;
  uint64_t last_id_ = 0;
  uint32_t first_shards_ = 0;
};

}  // namespace metaroce::transfer::internal

#endif  // METAROCE_LIB_TRANSFER_LOCAL_DEVICE_H_
