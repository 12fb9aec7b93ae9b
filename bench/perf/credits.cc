#include "bench/perf/credits.h"

#include "base/status.h"

namespace metaroce::bench {
namespace {

constexpr uint32_t kDepth = 256;
constexpr uint32_t kReceiveDepth = 4 * kDepth;
// An immediate holds the QP above this many bits, and the number of slots within them.
constexpr int kCountBits = 16;
static_assert(kMaxQps <= 1U << (32 - kCountBits));

}  // namespace

absl::StatusOr<Credits> Credits::Open(Streams& streams, Control& control) {
  METAROCE_ASSIGN_OR_RETURN(QueuePair pair,
                            streams.ConnectQueuePair(control, kDepth, kReceiveDepth));
  Credits credits(std::move(pair), streams.parameters().qps, streams.plan().ring);
  for (uint32_t i = 0; i < kReceiveDepth; ++i) METAROCE_RETURN_IF_ERROR(credits.PostReceive());
  return credits;
}

void Credits::Grant(uint32_t qp) {
  if (owed_[qp]++ == 0) creditors_.push_back(qp);
}

absl::Status Credits::Flush() {
  while (!creditors_.empty() && pending_ < kDepth) {
    const uint32_t qp = creditors_.back();
    creditors_.pop_back();
    ++pending_;
    METAROCE_RETURN_IF_ERROR(
        pair_.Send({}, {.id = Event{Event::Kind::kCreditSent}.id(),
                        .immediate = qp << kCountBits | std::exchange(owed_[qp], 0),
                        .more = !creditors_.empty() && pending_ < kDepth}));
  }
  return absl::OkStatus();
}

absl::StatusOr<uint32_t> Credits::Complete(const Completion& completion) {
  METAROCE_RETURN_IF_ERROR(completion.cause);
  if (Event::Of(completion).kind == Event::Kind::kCreditSent) {
    --pending_;
    return 0;
  }
  const uint32_t immediate = completion.immediate.value_or(UINT32_MAX);
  const uint32_t qp = immediate >> kCountBits;
  if (qp >= limits_.size()) return absl::DataLossError("a credit arrived with a wrong immediate");
  limits_[qp] += immediate % (1U << kCountBits);
  METAROCE_RETURN_IF_ERROR(PostReceive());
  return qp;
}

absl::Status Credits::PostReceive() {
  return pair_.Receive({}, {.id = Event{Event::Kind::kCreditArrived}.id()});
}

}  // namespace metaroce::bench
