#ifndef METAROCE_TRANSPORT_MESSAGE_SHARED_RECEIVES_H_
#define METAROCE_TRANSPORT_MESSAGE_SHARED_RECEIVES_H_

#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "base/optional_mutex.h"
#include "base/ring.h"
#include "metaroce/request.h"
#include "transport/message/posted_buffers.h"
#include "transport/message/unpolled_slots.h"

namespace metaroce::transport {

// A receive as it was posted.
struct PostedReceive {
  // `checked` is the result of CheckBuffers() for `list`.
  void Assign(std::span<const LocalBuffer> list, const ReceiveOptions& its_options,
              const RegionTable& regions, uint32_t domain, const absl::Status& checked) {
    options = its_options;
    buffers.Refer(list, regions, domain);
    if (!checked.ok()) buffers.MarkInvalid();
  }

  ReceiveOptions options;
  PostedBuffers buffers;
};

// A shared receive queue (§3.4.1), and the tags that found too few receives in it.
class SharedReceives {
 public:
  struct Waiter {
    uint32_t qp_number = 0;
    uint8_t tag = 0;
  };

  SharedReceives(uint32_t domain, uint32_t depth, uint64_t id)
      : id_(id), domain_(domain), depth_(depth) {}

  // Hold it for every other call. It is enabled only if tags of several shards draw from here.
  OptionalMutex& mutex() { return mutex_; }

  size_t size() const { return receives_.size(); }
  // The receives that have been taken, by tags with `slots_until_polled`, and not yet polled.
  const UnpolledSlots& unpolled() const { return unpolled_; }
  void SetDepth(uint32_t depth) { depth_ = depth; }
  void SetLimit(uint32_t limit) { limit_ = limit; }

  absl::Status Post(std::span<const LocalBuffer> list, const ReceiveOptions& options,
                    const RegionTable& regions) {
    absl::Status checked = CheckBuffers(list, regions, domain_, Access::kLocalWrite).status();
    if (!checked.ok() && !options.defer_errors) return checked;
    if (size() + unpolled_.count() >= depth_) {
      return absl::ResourceExhaustedError(absl::StrFormat(
          "the shared receive queue holds %d receives; wait, or raise its depth", depth_));
    }
    receives_.Extend().Assign(list, options, regions, domain_, checked);
    return absl::OkStatus();
  }

  // Moves the oldest receive into `receive`. The queue must not be empty.
  void DrawInto(PostedReceive& receive, const MessageResources& engine) {
    std::swap(receive, receives_.front());
    receives_.Pop();
    receive.buffers.UseWith(engine.regions);
    if (size() >= limit_) return;
    limit_ = 0;
    engine.on_event({.kind = EventKind::kSharedReceivesLow, .srq_id = id_});
  }

  void AddWaiter(Waiter waiter) { waiters_.Push(waiter); }
  // The tag that has waited longest for a receive. Its QP may have been destroyed since.
  std::optional<Waiter> TakeWaiter() {
    if (waiters_.empty()) return std::nullopt;
    const Waiter waiter = waiters_.front();
    waiters_.Pop();
    return waiter;
  }

 private:
  OptionalMutex mutex_;
  uint64_t id_;
  uint32_t domain_;
  uint32_t depth_;
  uint32_t limit_ = 0;
  UnpolledSlots unpolled_{true};
  Ring<PostedReceive> receives_;
  Ring<Waiter> waiters_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_SHARED_RECEIVES_H_
