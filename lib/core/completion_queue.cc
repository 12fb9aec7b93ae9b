#include "metaroce/completion_queue.h"

#include <algorithm>
#include <chrono>
#include <mutex>

#include "absl/time/time.h"
#include "base/status.h"
#include "lib/core/states.h"

namespace metaroce {
namespace {

using internal::CompletionQueueState;
using Hold = std::unique_lock<internal::DeviceLock>;

// How long Wait() polls a quiet device before it sleeps: about what sleeping and waking would cost.
constexpr Duration kWaitSpin = std::chrono::microseconds(50);

absl::StatusOr<size_t> Take(CompletionQueueState& cq, std::span<Completion> out) {
  if (cq.ring.empty() && cq.ring.overflowed()) return cq.ring.error();
  const size_t taken = cq.ring.Pop(out);
  if (taken > 0 && cq.ring.empty() && !cq.device->engine().HasPacketsInFlight()) {
    cq.device->OnLastCompletion();
  }
  return taken;
}

// Returns whether any packet arrived.
bool Refill(CompletionQueueState& cq) {
  return cq.ring.empty() &&
         cq.device->Poll([&] { return !cq.ring.empty(); }, cq.ring.will_notify());
}

void Sleep(CompletionQueueState& cq, Hold& hold, Duration timeout) {
  if (!cq.device->HandOver()) return cq.device->driver().WaitForWork(timeout, &hold);
  ++cq.sleepers;
  cq.ready.wait_for(hold, std::min<Duration>(timeout, std::chrono::hours(1)));
  --cq.sleepers;
}

}  // namespace

absl::StatusOr<size_t> CompletionQueue::Poll(std::span<Completion> out) {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  const std::lock_guard hold(state_->device->lock());
  Refill(*state_.shared());
  return Take(*state_.shared(), out);
}

absl::StatusOr<int> CompletionQueue::Arm() {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  const std::lock_guard hold(state_->device->lock());
  METAROCE_ASSIGN_OR_RETURN(const int fd, state_->fd.Open());
  state_->fd.SetReadable(!state_->ring.empty() || state_->ring.overflowed());
  state_->device->HandOver();
  return fd;
}

void CompletionQueue::RequestNotification(Notify which) {
  if (!state_->device->usable()) return;
  const std::lock_guard hold(state_->device->lock());
  state_->ring.RequestNotification(which);
  state_->device->HandOver();
}

absl::Status CompletionQueue::Resize(uint32_t capacity) {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  const std::lock_guard hold(state_->device->lock());
  METAROCE_RETURN_IF_ERROR(CompletionQueueState::CheckCapacity(capacity, state_->ring.size()));
  state_->ring.SetCapacity(capacity);
  return absl::OkStatus();
}

absl::StatusOr<Completion> CompletionQueue::Wait(Duration timeout) {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  // exit() on another thread may destroy a static handle while we sleep.
  const std::shared_ptr<CompletionQueueState> share = state_.shared();
  CompletionQueueState& cq = *share;
  const Time start = std::chrono::steady_clock::now();
  Time last_traffic = start;
  while (true) {
    Hold hold(cq.device->lock());
    const bool traffic = Refill(cq);
    Completion completion;
    METAROCE_ASSIGN_OR_RETURN(const size_t taken, Take(cq, {&completion, 1}));
    if (taken > 0) return completion;

    const Time now = std::chrono::steady_clock::now();
    if (now - start >= timeout) {
      cq.device->HandOver();
      return absl::DeadlineExceededError("no completion came within " +
                                         absl::FormatDuration(absl::FromChrono(timeout)));
    }
    if (traffic || cq.device->engine().HasOutput()) last_traffic = now;
    if (now - last_traffic > kWaitSpin) Sleep(cq, hold, timeout - (now - start));
  }
}

}  // namespace metaroce
