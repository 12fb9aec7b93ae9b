#ifndef METAROCE_TRANSPORT_MESSAGE_SHARED_RECEIVES_H_
#define METAROCE_TRANSPORT_MESSAGE_SHARED_RECEIVES_H_

#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "base/ring.h"
#include "base/status.h"
#include "metaroce/request.h"
#include "transport/message/posted_buffers.h"

namespace metaroce::transport {

// A receive as it was posted.
struct PostedReceive {
  ReceiveOptions options;
  PostedBuffers buffers;
};

// A shared receive queue (§3.4.1), and the tags that found it short.
class SharedReceives {
 public:
  struct Waiter {
    uint32_t qp_number = 0;
    uint8_t tag = 0;
  };

  SharedReceives(const RegionTable& regions, uint32_t domain, uint32_t depth)
      : regions_(regions), domain_(domain), depth_(depth) {}

  size_t size() const { return receives_.size(); }

  absl::Status Post(std::span<const LocalBuffer> list, const ReceiveOptions& options) {
    METAROCE_RETURN_IF_ERROR(CheckBuffers(list, regions_, domain_, Access::kLocalWrite).status());
    if (size() == depth_) {
      return absl::ResourceExhaustedError(absl::StrFormat(
          "the shared receive queue holds %d receives; wait, or raise its depth", depth_));
    }
    PostedReceive& receive = receives_.Extend();
    receive.options = options;
    receive.buffers.Refer(list, regions_);
    return absl::OkStatus();
  }

  // Takes the oldest. There must be one.
  void DrawInto(PostedReceive& receive) {
    std::swap(receive, receives_.front());
    receives_.Pop();
  }

  void AddWaiter(Waiter waiter) { waiters_.Push(waiter); }
  // It may have gone since.
  std::optional<Waiter> TakeWaiter() {
    if (waiters_.empty()) return std::nullopt;
    const Waiter waiter = waiters_.front();
    waiters_.Pop();
    return waiter;
  }

 private:
  const RegionTable& regions_;
  uint32_t domain_;
  uint32_t depth_;
  Ring<PostedReceive> receives_;
  Ring<Waiter> waiters_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_SHARED_RECEIVES_H_
