#ifndef METAROCE_BENCH_PERF_WAITER_H_
#define METAROCE_BENCH_PERF_WAITER_H_

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "bench/perf/control.h"
#include "bench/perf/streams.h"
#include "metaroce/metaroce.h"

namespace metaroce::bench {

// How the loops wait. It spins while things move and sleeps when they do not, so that a run stays
// live with more processes than cores. It checks the peer at intervals, so that a failure there
// ends any wait.
//
// A wait may return with nothing, and the caller then checks again whether it is done.
class Waiter {
 public:
  // `tick` is called a few times a second.
  Waiter(Device& device, Streams& streams, Control& control, std::function<void()> tick);

  // The completions stay valid until the next call.
  absl::StatusOr<std::span<const Completion>> ForCompletions();
  // Waits for Streams::TakeByLastByte(), while the device's own thread delivers.
  absl::Status ForLastByte(uint32_t qp);

  // When the last wait ended. A batch of completions costs one reading of the clock.
  Time now() const { return now_; }

 private:
  // Reads the clock, and does what has come due.
  absl::Status AfterWait(bool progressed);
  absl::Status CheckForHang();

  Device& device_;
  Streams& streams_;
  Control& control_;
  std::function<void()> tick_;
  bool manual_progress_;
  Duration spin_;

  Time now_;
  Time last_progress_;
  Time next_peer_check_;
  Time last_traffic_;
  uint64_t traffic_ = 0;
  std::vector<Completion> batch_;
};

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_WAITER_H_
