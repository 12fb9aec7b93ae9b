#ifndef METAROCE_TRANSPORT_MESSAGE_COMPLETION_RING_H_
#define METAROCE_TRANSPORT_MESSAGE_COMPLETION_RING_H_

#include <algorithm>
#include <cstddef>
#include <functional>
#include <span>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/ring.h"
#include "metaroce/request.h"

namespace metaroce::transport {

// The completions that wait in one completion queue.
class CompletionRing {
 public:
  // `on_ready` is called whenever the queue stops being empty.
  CompletionRing(size_t capacity, uint64_t id, std::function<void()> on_ready)
      : capacity_(capacity), id_(id), on_ready_(std::move(on_ready)) {}

  bool empty() const { return ring_.empty(); }
  uint64_t id() const { return id_; }
  // A completion did not fit. None is taken after it, so that no gap goes unnoticed (§5.3.5).
  bool overflowed() const { return overflowed_; }

  // What to say of that.
  absl::Status error() const {
    return absl::DataLossError(absl::StrFormat(
        "the completion queue overflowed its capacity of %d; poll sooner, or make it larger",
        capacity_));
  }

  void Push(Completion&& completion) {
    overflowed_ = overflowed_ || ring_.size() == capacity_;
    if (overflowed_) return;
    ring_.Push(std::move(completion));
    if (ring_.size() == 1 && on_ready_) on_ready_();
  }

  size_t Pop(std::span<Completion> out) {
    const size_t count = std::min(out.size(), ring_.size());
    for (size_t i = 0; i < count; ++i, ring_.Pop()) out[i] = std::move(ring_.front());
    return count;
  }

 private:
  Ring<Completion> ring_;
  size_t capacity_;
  uint64_t id_;
  std::function<void()> on_ready_;
  bool overflowed_ = false;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_COMPLETION_RING_H_
