#include "metaroce/shared_receive_queue.h"

#include <algorithm>
#include <mutex>
#include <optional>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "lib/core/states.h"

namespace metaroce {
namespace {

using Waiter = transport::SharedReceives::Waiter;

// Tells the tag that has waited longest of a new receive. There is one RNR-Cancel for each receive,
// so that the waiting senders do not all retry at once (§4.10.1).
void AnnounceReceive(internal::SharedReceiveQueueState& srq, std::optional<Waiter> waiter) {
  while (waiter) {
    {
      internal::Shard& shard = *srq.device->shards().WithInstance(
          transport::QueuePairTable::InstanceOf(waiter->qp_number));
      const std::lock_guard hold(shard.lock());
      if (shard.engine().AnnounceReceive(*waiter)) return shard.FinishReceive();
    }
    const internal::LockedShard own = srq.place.Lock();
    const std::lock_guard hold(srq.receives.mutex());
    waiter = srq.receives.TakeWaiter();
  }
}

}  // namespace

absl::Status internal::SharedReceiveQueueState::CheckDepth(uint32_t depth, size_t waiting) {
  constexpr uint32_t kMaxSharedDepth = 1U << 20;
  const size_t least = std::max<size_t>(waiting, 1);
  if (depth >= least && depth <= kMaxSharedDepth) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("a shared receive queue's depth is %d; it must be from %d to %d", depth,
                      least, kMaxSharedDepth));
}

absl::Status SharedReceiveQueue::Receive(const Buffers& into, const ReceiveOptions& options) {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  std::optional<Waiter> waiter;
  {
    const internal::LockedShard own = state_->place.Lock();
    const std::lock_guard hold(state_->receives.mutex());
    METAROCE_RETURN_IF_ERROR(state_->receives.Post(into.list(), options, own->engine().regions()));
    waiter = state_->receives.TakeWaiter();
  }
  AnnounceReceive(*state_.shared(), waiter);
  return absl::OkStatus();
}

void SharedReceiveQueue::SetLimit(uint32_t limit) {
  if (!state_->device->usable()) return;
  const internal::LockedShard own = state_->place.Lock();
  const std::lock_guard hold(state_->receives.mutex());
  state_->receives.SetLimit(limit);
}

absl::Status SharedReceiveQueue::Resize(uint32_t depth) {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  const internal::LockedShard own = state_->place.Lock();
  const std::lock_guard hold(state_->receives.mutex());
  METAROCE_RETURN_IF_ERROR(
      internal::SharedReceiveQueueState::CheckDepth(depth, state_->receives.size()));
  state_->receives.SetDepth(depth);
  return absl::OkStatus();
}

}  // namespace metaroce
