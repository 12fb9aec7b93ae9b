#include <algorithm>
#include <chrono>
#include <cstdint>
#include <span>
#include <vector>

#include "base/status.h"
#include "bench/perf/loops.h"

namespace metaroce::bench {
namespace {

constexpr uint64_t kLeastPendingBytes = 2 << 20;
constexpr Duration kPendingTime = std::chrono::milliseconds(500);
// Enough for a window that doubles in each.
constexpr int kPendingRoundTrips = 12;

class Bandwidth {
 public:
  Bandwidth(const Loop& loop, Credits* credits)
      : loop_(loop),
        streams_(loop.streams),
        credits_(credits),
        sending_(streams_.parameters().Sends(streams_.role())),
        receiving_(streams_.parameters().Sends(Opposite(streams_.role())) &&
                   streams_.arrival() == Arrival::kCompletion) {
    for (uint32_t qp = 0; qp < streams_.parameters().qps; ++qp) refillable_.push_back(qp);
  }

  absl::Status Run() {
    while (true) {
      if (sending_) METAROCE_RETURN_IF_ERROR(Send());
      refillable_.clear();
      if (!sending_ && (!receiving_ || loop_.AllArrived())) return absl::OkStatus();
      METAROCE_RETURN_IF_ERROR(TakeCompletions());
    }
  }

 private:
  absl::Status Send() {
    const bool time_is_up = streams_.posted() > 0 && loop_.TimeIsUp();
    if (!time_is_up) {
      const uint64_t depth = Depth();
      for (const uint32_t qp : refillable_) METAROCE_RETURN_IF_ERROR(Refill(qp, depth));
    }
    const uint64_t all = streams_.plan().iterations * streams_.parameters().qps;
    if (streams_.completed() == (time_is_up ? streams_.posted() : all)) {
      sending_ = false;
      loop_.control.AnnounceSent(streams_.thread(), streams_.posted());
    }
    return absl::OkStatus();
  }

  // A timed run also waits for what is pending when its time is up. On a slow link that could take
  // minutes, so it keeps only about half a second's worth pending, or several round trips'.
  uint64_t Depth() const {
    const Plan& plan = streams_.plan();
    const uint32_t qps = streams_.parameters().qps;
    const uint64_t least = std::max<uint64_t>(2, kLeastPendingBytes / qps / plan.size);
    if (!streams_.parameters().time_limit() || least >= plan.depth) return plan.depth;
    const Duration elapsed = std::max(loop_.waiter.now() - loop_.meter.start(), Duration(1));
    const auto depth_for = [&](Duration time) {
      const double done = static_cast<double>(streams_.completed()) / qps;
      const double more = done * (std::chrono::duration<double>(time) / elapsed);
      return static_cast<uint64_t>(std::min<double>(plan.depth, static_cast<double>(least) + more));
    };
    const uint64_t depth = depth_for(kPendingTime);
    if (depth == plan.depth) return depth;
    return std::max(depth, depth_for(kPendingRoundTrips * streams_.round_trip()));
  }

  absl::Status Refill(uint32_t qp, uint64_t depth) {
    uint64_t limit = streams_.plan().iterations;
    if (credits_ != nullptr) limit = std::min(limit, credits_->limit(qp));
    const uint64_t pending = streams_.pending(qp);
    return streams_.Post(qp,
                         std::min(limit - streams_.posted(qp), depth - std::min(depth, pending)));
  }

  absl::Status TakeCompletions() {
    METAROCE_ASSIGN_OR_RETURN(const std::span<const Completion> batch,
                              loop_.waiter.ForCompletions());
    const uint64_t before = streams_.completed();
    for (const Completion& completion : batch) METAROCE_RETURN_IF_ERROR(Take(completion));
    if (streams_.completed() > before) {
      loop_.meter.Add(loop_.waiter.now(), streams_.completed() - before);
    }
    return credits_ != nullptr ? credits_->Flush() : absl::OkStatus();
  }

  absl::Status Take(const Completion& completion) {
    Event event = Event::Of(completion);
    if (event.kind == Event::Kind::kSent || event.kind == Event::Kind::kArrived) {
      METAROCE_RETURN_IF_ERROR(streams_.Complete(completion));
    } else {
      METAROCE_ASSIGN_OR_RETURN(event.qp, credits_->Complete(completion));
    }
    if (event.kind == Event::Kind::kArrived) {
      if (credits_ != nullptr) credits_->Grant(event.qp);
    } else if (refillable_.empty() || refillable_.back() != event.qp) {
      refillable_.push_back(event.qp);
    }
    return absl::OkStatus();
  }

  Loop loop_;
  Streams& streams_;
  Credits* credits_;
  bool sending_;
  bool receiving_;
  // The QPs that may have room for more, so that the others cost nothing.
  std::vector<uint32_t> refillable_;
};

}  // namespace

absl::Status RunBandwidth(const Loop& loop, Credits* credits) {
  return Bandwidth(loop, credits).Run();
}

}  // namespace metaroce::bench
