#include "lib/adapters/gloo/further_shards.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "base/status.h"

namespace metaroce::gloo_transport {
namespace {

// Over all peers and contexts. A ring or a tree needs far fewer, but an all-to-all among hundreds
// of ranks would make thousands.
constexpr size_t kMaxFurtherQueuePairs = 512;

}  // namespace

FurtherShards::FurtherShards(Device& device)
    : device_(device), shards_(std::min(device.max_shards(), kMaxStripes)) {}

void FurtherShards::ShareCoresAmong(uint32_t ranks) {
  if (device_.config().threads == 0) shards_ = std::clamp(cores_.count / ranks, 1U, shards_);
}

// It names no shard. The device then chooses the least used, or the first if the program has
// controllers of its own, which may not expect several threads.
absl::Status FurtherShards::AddQueue() {
  const auto notify = [this, bit = 1U << queues_.size()] {
    if (notified_.fetch_or(bit) == 0) wakeup_.Signal();
  };
  METAROCE_ASSIGN_OR_RETURN(
      CompletionQueue queue,
      device_.CreateCompletionQueue({.capacity = 1U << 30, .on_notification = notify}));
  queue.RequestNotification();
  queues_.push_back(std::move(queue));
  return absl::OkStatus();
}

absl::StatusOr<QueuePair> FurtherShards::CreateQueuePair(ProtectionDomain& domain,
                                                         const QueuePairOptions& options) {
  if (shards_ == 1 || queue_pairs_ == kMaxFurtherQueuePairs) {
    return absl::ResourceExhaustedError("the device has all its further queue pairs");
  }
  const size_t index = next_queue_ % (shards_ - 1);
  if (index == queues_.size()) METAROCE_RETURN_IF_ERROR(AddQueue());
  METAROCE_ASSIGN_OR_RETURN(QueuePair qp, domain.CreateQueuePair(queues_[index], options));
  next_queue_ = index + 1;
  ++queue_pairs_;
  return qp;
}

void FurtherShards::Take(absl::FunctionRef<void(const Completion&)> handle) {
  if (!notified()) return;
  std::array<Completion, 16> batch;
  for (uint32_t set = notified_.exchange(0); set != 0; set &= set - 1) {
    const int index = std::countr_zero(set);
    // This comes first, so that a completion that the polls miss gives a notification.
    queues_[index].RequestNotification();
    for (size_t taken = batch.size(); taken == batch.size();) {
      taken = queues_[index].Poll(batch).value_or(0);
      for (size_t i = 0; i < taken; ++i) handle(batch[i]);
    }
  }
}

int FurtherShards::Arm() {
  wakeup_.Clear();
  if (notified()) wakeup_.Signal();
  return wakeup_.fd();
}

}  // namespace metaroce::gloo_transport
