#include "bench/perf/waiter.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/status.h"

namespace metaroce::bench {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;
using std::chrono::seconds;

// Longer than the gaps of a healthy run, which a sleep would distort.
constexpr Duration kLatencySpin = microseconds(200);
// After this CompletionQueue::Wait() takes over, which polls for as long as packets keep coming. To
// spin through the gaps of a slow link would take a core from whatever else shares the host.
constexpr Duration kBandwidthSpin = microseconds(50);
// More than one poll can bring in, or a receiver would fall ever further behind.
constexpr size_t kBatch = 512;
// Credits wait for the end of a batch.
constexpr size_t kVerifyingBatch = 32;
constexpr int kPollsPerClockRead = 8;
constexpr int kLoadsPerYield = 256;
constexpr Duration kSleep = milliseconds(10);
constexpr Duration kShortSleep = microseconds(50);
constexpr Duration kPeerCheckInterval = milliseconds(100);
// Beyond the device's own timeouts, which name the cause better.
constexpr Duration kHangMargin = seconds(20);

}  // namespace

Waiter::Waiter(Device& device, Streams& streams, Control& control, std::function<void()> tick)
    : device_(device),
      streams_(streams),
      control_(control),
      tick_(std::move(tick)),
      manual_progress_(device.config().progress == Progress::kManual),
      spin_(streams.parameters().latency() ? kLatencySpin : kBandwidthSpin),
      now_(Now()),
      last_progress_(now_),
      next_peer_check_(now_ + kPeerCheckInterval),
      last_traffic_(now_),
      batch_(streams.parameters().verify ? kVerifyingBatch : kBatch) {}

absl::StatusOr<std::span<const Completion>> Waiter::ForCompletions() {
  size_t count = 0;
  if (now_ - last_progress_ < spin_) {
    for (int polls = 0; polls < kPollsPerClockRead && count == 0; ++polls) {
      METAROCE_ASSIGN_OR_RETURN(count, streams_.cq().Poll(batch_));
    }
  } else if (absl::StatusOr<Completion> first = streams_.cq().Wait(kSleep); first.ok()) {
    batch_[count++] = *std::move(first);
  } else if (!absl::IsDeadlineExceeded(first.status())) {
    return first.status();
  }
  METAROCE_RETURN_IF_ERROR(AfterWait(count > 0));
  return std::span<const Completion>(batch_.data(), count);
}

absl::Status Waiter::ForLastByte(uint32_t qp) {
  if (manual_progress_) device_.Progress();
  for (int loads = 0; loads < kLoadsPerYield; ++loads) {
    if (streams_.TakeByLastByte(qp)) return AfterWait(true);
  }
  // The device's thread may need this very core.
  if (now_ - last_progress_ < spin_) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(kShortSleep);
  }
  return AfterWait(streams_.TakeByLastByte(qp));
}

absl::Status Waiter::AfterWait(bool progressed) {
  now_ = Now();
  if (progressed) last_progress_ = now_;
  if (now_ < next_peer_check_) return absl::OkStatus();
  next_peer_check_ = now_ + kPeerCheckInterval;
  tick_();
  METAROCE_RETURN_IF_ERROR(control_.Check());
  return now_ - last_progress_ > seconds(1) ? CheckForHang() : absl::OkStatus();
}

// One message can take any time, so a hang is told from a slow transfer by the packet counts.
absl::Status Waiter::CheckForHang() {
  const Counters counters = device_.counters();
  uint64_t traffic = counters.data_packets_sent - counters.retransmissions;
  for (const PlaneCounters& plane : counters.planes) traffic += plane.packets_received;
  if (std::exchange(traffic_, traffic) != traffic) last_traffic_ = now_;

  const Duration still = now_ - std::max(last_traffic_, last_progress_);
  if (still - kHangMargin < streams_.longest_timeout()) return absl::OkStatus();
  return absl::DeadlineExceededError(absl::StrCat("no data has moved to or from ",
                                                  control_.channel().peer(), " for ",
                                                  still / seconds(1), " s"));
}

}  // namespace metaroce::bench
