#ifndef METAROCE_BENCH_PERF_CREDITS_H_
#define METAROCE_BENCH_PERF_CREDITS_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "bench/perf/control.h"
#include "bench/perf/streams.h"
#include "metaroce/queue_pair.h"

namespace metaroce::bench {

// Tells a sender which of its messages have been checked, so that it overwrites no slot too soon.
// Credits are empty sends with an immediate, on a QP of their own so that they take no receive that
// was meant for data.
class Credits {
 public:
  static absl::StatusOr<Credits> Open(Streams& streams, Control& control);

  // As the receiver: notes that a slot of `qp` is free again, and sends what was noted.
  void Grant(uint32_t qp);
  absl::Status Flush();

  // As the sender: how many messages `qp` may have posted in all.
  uint64_t limit(uint32_t qp) const { return limits_[qp]; }

  // Takes a completion of kCreditSent or kCreditArrived. Returns a QP whose limit may have risen.
  absl::StatusOr<uint32_t> Complete(const Completion& completion);

 private:
  Credits(QueuePair pair, uint32_t qps, uint32_t ring)
      : pair_(std::move(pair)), limits_(qps, ring), owed_(qps) {}

  absl::Status PostReceive();

  QueuePair pair_;
  std::vector<uint64_t> limits_;
  std::vector<uint32_t> owed_;
  // The QPs that are owed something.
  std::vector<uint32_t> creditors_;
  uint32_t pending_ = 0;
};

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_CREDITS_H_
