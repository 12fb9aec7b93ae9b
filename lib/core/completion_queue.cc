#include "metaroce/completion_queue.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <utility>

#include "absl/time/time.h"
#include "base/status.h"
#include "lib/core/states.h"

namespace metaroce {
namespace {

using internal::CompletionQueueState;
using internal::LockedShard;
using internal::Shard;

// How long Wait() polls a quiet device before it sleeps: about what sleeping and waking would cost.
constexpr Duration kWaitSpin = std::chrono::microseconds(50);

// Drives one of the queue's shards if the queue is empty. Returns whether any packet arrived.
bool Refill(CompletionQueueState& cq, Shard& shard) {
  std::unique_lock hold(cq.ring.mutex());
  if (!cq.ring.empty()) return false;
  const bool may_sleep = cq.ring.will_notify();
  hold.unlock();
  const auto done = [&] {
    const std::lock_guard hold_again(cq.ring.mutex());
    return !cq.ring.empty();
  };
  return shard.Poll(done, may_sleep);
}

// The shards other than its own that complete work on the queue. There are usually none.
template <typename Visitor>
void VisitOthers(CompletionQueueState& cq, Visitor visit) {
  cq.device->shards().Visit(cq.place.others(), visit);
}

// For a caller that is about to sleep on the queue. It hands over all but the queue's own shard:
// the queue's others, and those of any other queue that the caller has been polling.
void HandOverOthers(CompletionQueueState& cq) {
  if (cq.device->shards().all().size() == 1) return;
  cq.device->shards().VisitPolledByThisThread(0, [](Shard& shard) { shard.HandOver(); });
  VisitOthers(cq, [](Shard& shard) { shard.HandOver(); });
}

// A caller that spins on one queue may be waiting for something that needs the shard of a queue
// that it polled before, whose thread it has thereby put off. So it drives those shards too. A
// caller that polls its queues in turn has no need to. `driven` are the queue's own shards.
void DriveEarlierShards(CompletionQueueState& cq, internal::ShardSet driven) {
  static constinit thread_local const CompletionQueueState* last_found_empty = nullptr;
  if (std::exchange(last_found_empty, &cq) != &cq) return;
  cq.device->shards().VisitPolledByThisThread(driven,
                                              [](Shard& shard) { shard.StepUntilTakenOver(); });
}

struct Polled {
  size_t count = 0;
  bool overflowed = false;  // And nothing from before that is left.
  bool busy = false;        // Packets arrived, or some wait to be sent.
};

Polled PollOnce(CompletionQueueState& cq, std::span<Completion> out) {
  Polled polled;
  VisitOthers(cq, [&](Shard& shard) { polled.busy |= Refill(cq, shard); });
  bool emptied = false;
  internal::ShardSet driven = cq.place.others();
  {
    const LockedShard own = cq.place.Lock();
    driven |= internal::ShardBit(own->index());
    polled.busy |= Refill(cq, own.shard) || own->engine().HasOutput();
    {
      const std::lock_guard hold(cq.ring.mutex());
      polled.overflowed = cq.ring.empty() && cq.ring.overflowed();
      polled.count = cq.ring.Pop(out);
      emptied = polled.count > 0 && cq.ring.empty() && !cq.polls_on;
    }
    if (emptied) own->OnQueueEmptied();
  }
  if (polled.count == 0 && cq.device->shards().all().size() > 1) DriveEarlierShards(cq, driven);
  if (emptied) VisitOthers(cq, [](Shard& shard) { shard.OnQueueEmptied(); });
  // The program may now reuse the region, so a write to it on another shard must have ended.
  for (const Completion& completion : out.first(polled.count)) {
    if (completion.invalidated_key)
      cq.device->regions().AwaitInvalidation(*completion.invalidated_key);
  }
  if (polled.count > 0) cq.device->regions().AwaitWindows();
  return polled;
}

absl::Status OverflowError(CompletionQueueState& cq) {
  const LockedShard own = cq.place.Lock();
  const std::lock_guard hold(cq.ring.mutex());
  return cq.ring.error();
}

// Whoever adds a completion holds the queue's mutex, or if that is not enabled, its shard's lock. A
// sleeper releases both at once, and so misses none. It wakes without either.
struct SleepLock {
  // NOLINTBEGIN(readability-identifier-naming): the standard library's names for a lock.
  void lock() {}
  void unlock() {
    ring.unlock();
    shard.unlock();
  }
  // NOLINTEND(readability-identifier-naming)

  std::unique_lock<internal::DeviceLock>& shard;
  std::unique_lock<OptionalMutex> ring;
};

void Sleep(CompletionQueueState& cq, Duration timeout) {
  const internal::ShardSet others = cq.place.others();
  HandOverOthers(cq);
  LockedShard own = cq.place.Lock();
  const bool has_thread = own->HandOver();
  SleepLock hold = {own.hold, std::unique_lock(cq.ring.mutex())};
  if (!cq.ring.empty() || cq.ring.overflowed()) return;
  if (!has_thread) {
    hold.ring.unlock();
    // Only its own shard's packets would end this sleep.
    return own->driver().WaitForWork(others != 0 ? std::min(timeout, kWaitSpin) : timeout,
                                     &own.hold);
  }
  ++cq.sleepers;
  cq.ready.wait_for(hold, std::min<Duration>(timeout, std::chrono::hours(1)));
  --cq.sleepers;
}

}  // namespace

absl::StatusOr<size_t> CompletionQueue::Poll(std::span<Completion> out) {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  const Polled polled = PollOnce(*state_.shared(), out);
  if (polled.overflowed) return OverflowError(*state_.shared());
  return polled.count;
}

absl::StatusOr<int> CompletionQueue::Arm() {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  HandOverOthers(*state_.shared());
  const LockedShard own = state_->place.Lock();
  own->HandOver();
  const std::lock_guard hold(state_->ring.mutex());
  METAROCE_ASSIGN_OR_RETURN(const int fd, state_->fd.Open());
  state_->fd.SetReadable(!state_->ring.empty() || state_->ring.overflowed());
  return fd;
}

// The request comes first, so that no poll on another thread disarms a shard after its hand-over.
void CompletionQueue::RequestNotification(Notify which, bool or_waiting) {
  if (!state_->device->usable()) return;
  {
    const LockedShard own = state_->place.Lock();
    {
      const std::lock_guard hold(state_->ring.mutex());
      state_->ring.RequestNotification(which, or_waiting);
    }
    own->HandOver();
    own->WakeForOutput();
  }
  VisitOthers(*state_.shared(), [](Shard& shard) { shard.HandOver(); });
}

absl::Status CompletionQueue::Resize(uint32_t capacity) {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  // A NIC would have completed these already. Ours wait for their receipts.
  size_t due = 0;
  const auto count = [&](Shard& shard) {
    due += shard.engine().datagram_qps().CompletionsDue(state_->ring);
  };
  VisitOthers(*state_.shared(), count);
  const LockedShard own = state_->place.Lock();
  count(own.shard);
  const std::lock_guard hold(state_->ring.mutex());
  METAROCE_RETURN_IF_ERROR(
      CompletionQueueState::CheckCapacity(capacity, state_->ring.size() + due));
  state_->ring.SetCapacity(capacity);
  return absl::OkStatus();
}

void CompletionQueue::Discard(uint32_t qp_number, uint8_t tag) {
  if (!state_->device->usable()) return;
  const LockedShard own = state_->place.Lock();
  const std::lock_guard hold(state_->ring.mutex());
  state_->ring.Discard(qp_number, tag);
}

absl::StatusOr<Completion> CompletionQueue::Wait(Duration timeout) {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  // exit() on another thread may destroy a static handle while we sleep.
  const std::shared_ptr<CompletionQueueState> share = state_.shared();
  CompletionQueueState& cq = *share;
  const Time start = std::chrono::steady_clock::now();
  Time last_traffic = start;
  while (true) {
    Completion completion;
    const Polled polled = PollOnce(cq, {&completion, 1});
    if (polled.overflowed) return OverflowError(cq);
    if (polled.count > 0) return completion;

    const Time now = std::chrono::steady_clock::now();
    if (now - start >= timeout) {
      HandOverOthers(cq);
      cq.place.Lock()->HandOver();
      return absl::DeadlineExceededError("no completion came within " +
                                         absl::FormatDuration(absl::FromChrono(timeout)));
    }
    if (polled.busy) last_traffic = now;
    if (now - last_traffic > kWaitSpin) Sleep(cq, timeout - (now - start));
  }
}

}  // namespace metaroce
