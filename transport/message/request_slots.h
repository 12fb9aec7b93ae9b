#ifndef METAROCE_TRANSPORT_MESSAGE_REQUEST_SLOTS_H_
#define METAROCE_TRANSPORT_MESSAGE_REQUEST_SLOTS_H_

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "metaroce/request.h"
#include "transport/message/completion_sink.h"
#include "transport/message/failure.h"
#include "transport/message/unpolled_slots.h"

namespace metaroce::transport {

// The depth of a send queue: a request takes a slot when it is posted, and gives it back when it
// completes, or when that is polled. See QueuePairOptions::slots_until_polled.
class RequestSlots {
 public:
  RequestSlots(CompletionSink& sink, uint32_t depth) : sink_(sink), depth_(depth) {}

  uint32_t pending() const { return pending_; }
  uint32_t room() const {
    return depth_ -
           std::min(depth_, pending_ + (sink_.RequestsKeepSlots() ? unpolled_.count() : 0));
  }

  absl::Status Take(size_t count = 1) {
    if (room() < count) return NoRoom(count);
    pending_ += count;
    return absl::OkStatus();
  }

  void Complete(const RequestOptions& options, Operation operation, uint64_t bytes,
                const Failure* failure) {
    --pending_;
    const bool silent = failure == nullptr && !options.signalled;
    if (silent && !sink_.slots_until_polled()) return;
    unpolled_.Add();
    ++unreported_;
    if (silent) return;
    sink_.PushRequest(
        [&]() -> Completion {
          return {
              .id = options.id, .bytes = failure == nullptr ? bytes : 0, .operation = operation};
        },
        failure, {&unpolled_, std::exchange(unreported_, 0)});
  }

 private:
  [[gnu::cold, gnu::noinline]] absl::Status NoRoom(size_t count) const {
    if (count == 1) {
      return absl::ResourceExhaustedError(absl::StrFormat(
          "the send queue holds %d requests; wait for a completion, or raise send_depth", depth_));
    }
    if (count > depth_) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "a list of %d requests can never fit a send queue of %d; split it, or raise send_depth",
          count, depth_));
    }
    return absl::ResourceExhaustedError(absl::StrFormat(
        "the send queue has room for %d of these %d requests; wait for completions, or raise "
        "send_depth",
        room(), count));
  }

  CompletionSink& sink_;
  uint32_t depth_;
  uint32_t pending_ = 0;
  uint32_t unreported_ = 0;  // Requests completed since the last that gave a completion.
  UnpolledSlots unpolled_{true};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_REQUEST_SLOTS_H_
