#include "lib/transfer/local_device.h"

#include <array>
#include <bit>
#include <utility>

#include "base/status.h"

namespace metaroce::transfer::internal {

LocalDevice::Subscription::Subscription(LocalDevice& device, Handler handler)
    : device_(device), id_(++device.last_id_) {
  device_.handlers_[id_] = std::move(handler);
}

absl::StatusOr<std::unique_ptr<LocalDevice>> LocalDevice::Open(const Config& config,
                                                               const Wakeup& wakeup) {
  // Each failure that matters also shows in a completion.
  METAROCE_ASSIGN_OR_RETURN(Device device, Device::Open(config, {.on_event = [](auto&) {}}));
  return std::unique_ptr<LocalDevice>(new LocalDevice(std::move(device), wakeup));
}

LocalDevice::LocalDevice(Device device, const Wakeup& wakeup)
    : wakeup_(wakeup),
      device_(std::move(device)),
      domain_(device_.CreateProtectionDomain()),
      queues_(device_.max_shards()) {}

absl::StatusOr<CompletionQueue*> LocalDevice::Queue(uint32_t shard) {
  shard %= queues_.size();
  std::optional<CompletionQueue>& queue = queues_[shard];
  if (!queue) {
    const auto notify = [this, shard] {
      if (ready_.fetch_or(uint64_t{1} << shard) == 0) wakeup_.Signal();
    };
    METAROCE_ASSIGN_OR_RETURN(
        queue, device_.CreateCompletionQueue({.on_notification = notify, .shard = shard}));
    queue->RequestNotification();
  }
  return &*queue;
}

absl::StatusOr<QueuePair> LocalDevice::CreateQueuePair(uint32_t shard,
                                                       const QueuePairOptions& options) {
  METAROCE_ASSIGN_OR_RETURN(CompletionQueue* const queue, Queue(shard));
  return domain_.CreateQueuePair(*queue, options);
}

void LocalDevice::Dispatch() {
  std::array<Completion, 64> completions;
  for (uint64_t ready = ready_.exchange(0); ready != 0; ready &= ready - 1) {
    CompletionQueue& queue = *queues_[std::countr_zero(ready)];
    const size_t count = queue.Poll(completions).value_or(0);
    // First, so that the shard's thread has taken over while the handlers run.
    queue.RequestNotification(Notify::kAny, /*or_waiting=*/true);
    for (const Completion& completion : std::span(completions).first(count)) {
      const auto found = handlers_.find(completion.id);
      if (found != handlers_.end()) Handler(found->second)(completion);
    }
  }
}

}  // namespace metaroce::transfer::internal
