#ifndef METAROCE_COMPLETION_QUEUE_H_
#define METAROCE_COMPLETION_QUEUE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <utility>

#include "absl/status/statusor.h"
#include "metaroce/handle.h"
#include "metaroce/request.h"
#include "metaroce/time.h"

namespace metaroce {

struct CompletionQueueOptions {
  // How many completions may wait to be taken. Memory is allocated only as they accumulate.
  uint32_t capacity = 1U << 20;
  // Names the queue in an AsyncEvent.
  uint64_t id = 0;
  // Called once for each RequestNotification() that is satisfied. It runs on whichever thread adds
  // the completion, so it must be brief, and must not call the device or its objects. No two
  // callbacks of a device run at the same time.
  std::function<void()> on_notification = {};
  // Queues with different numbers below Device::max_shards() are on different shards, and so can
  // work in parallel. Larger numbers wrap around. By default the device chooses when the first
  // queue pair uses the queue; see docs/threads.md.
  std::optional<uint32_t> shard = {};
  // Sets Completion::time from the device's clock, which costs a reading for each.
  bool timestamps = false;
  // For a caller that never waits by watching its memory. Taking its last completion then does not
  // hand the shard to its thread. That spares wake-ups which compete for the caller's core, but a
  // peer may wait a millisecond if the caller does stop polling; see docs/threads.md.
  bool polls_on = false;
};

enum class Notify : uint8_t {
  kSolicited,  // A solicited receive, or any failure.
  kAny,
};

class CompletionQueue {
 public:
  // Moves waiting completions into `out`, and returns how many. It never blocks. Once the queue has
  // overflowed and its earlier completions are taken, it returns a DataLoss error (§5.3.5).
  absl::StatusOr<size_t> Poll(std::span<Completion> out);

  // Sleeps until there is a completion, or returns DeadlineExceeded after `timeout` of real time.
  // A request that failed is a completion too: look at Completion::ok().
  absl::StatusOr<Completion> Wait(Duration timeout = Duration::max());

  // For a program with an event loop of its own. Returns a descriptor, the same each time, that
  // is readable as soon as Poll() has something to return, and stays so until the next Arm(). The
  // queue owns it. Call this just before sleeping: like Device::HandOver(), it makes the shards'
  // threads take over.
  absl::StatusOr<int> Arm();

  // As in verbs: the next such completion to be added calls `on_notification`; those that already
  // wait do so only with `or_waiting`. A pending kAny outranks a later kSolicited. Until then the
  // shard's thread keeps driving it even while the caller polls this queue, so the caller may go to
  // sleep at any time.
  void RequestNotification(Notify which = Notify::kAny, bool or_waiting = false);

  // Changes the capacity. It must cover the completions that are waiting, and those of the
  // datagrams that have been posted.
  absl::Status Resize(uint32_t capacity);

  // Drops the waiting completions of one tag, as a NIC does when its QP is reset or destroyed.
  void Discard(uint32_t qp_number, uint8_t tag = 0);

 private:
  friend class Device;
  friend struct internal::TagQueues;

  explicit CompletionQueue(internal::Handle<internal::CompletionQueueState> state)
      : state_(std::move(state)) {}

  internal::Handle<internal::CompletionQueueState> state_;
};

}  // namespace metaroce

#endif  // METAROCE_COMPLETION_QUEUE_H_
