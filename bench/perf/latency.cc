#include <cstdint>
#include <span>

#include "base/status.h"
#include "bench/perf/loops.h"

namespace metaroce::bench {
namespace {

absl::Status TakeCompletions(const Loop& loop) {
  METAROCE_ASSIGN_OR_RETURN(const std::span<const Completion> batch, loop.waiter.ForCompletions());
  const uint64_t before = loop.streams.completed();
  for (const Completion& completion : batch) {
    METAROCE_RETURN_IF_ERROR(loop.streams.Complete(completion));
  }
  if (loop.streams.completed() > before) {
    loop.meter.Add(loop.waiter.now(), loop.streams.completed() - before);
  }
  return absl::OkStatus();
}

absl::Status Drain(const Loop& loop) {
  while (loop.streams.completed() < loop.streams.posted()) {
    METAROCE_RETURN_IF_ERROR(TakeCompletions(loop));
  }
  return absl::OkStatus();
}

absl::Status Send(const Loop& loop, uint32_t qp) {
  while (loop.streams.pending(qp) == loop.streams.plan().depth) {
    METAROCE_RETURN_IF_ERROR(TakeCompletions(loop));
  }
  METAROCE_RETURN_IF_ERROR(loop.streams.Post(qp, /*count=*/1));
  // As perftest does. Nobody polls the queue while watching memory, and the next mark must wait
  // until the buffer is ours again.
  return loop.streams.arrival() == Arrival::kLastByte ? Drain(loop) : absl::OkStatus();
}

absl::Status Listen(const Loop& loop, uint32_t qp) {
  return loop.streams.arrival() == Arrival::kLastByte ? loop.waiter.ForLastByte(qp)
                                                      : TakeCompletions(loop);
}

absl::Status RoundTrip(const Loop& loop, uint32_t qp) {
  METAROCE_RETURN_IF_ERROR(Send(loop, qp));
  if (loop.streams.parameters().fetches()) return Drain(loop);
  while (loop.streams.arrived() < loop.streams.posted()) {
    METAROCE_RETURN_IF_ERROR(Listen(loop, qp));
  }
  return absl::OkStatus();
}

absl::Status Ping(const Loop& loop, RoundTrips& round_trips) {
  const uint32_t qps = loop.streams.parameters().qps;
  const uint64_t all = loop.streams.plan().iterations * qps;
  // One round trip starts where the last one ended, so none of the time goes unmeasured.
  Time start = loop.waiter.now();
  do {
    const auto qp = static_cast<uint32_t>(loop.streams.posted() % qps);
    METAROCE_RETURN_IF_ERROR(RoundTrip(loop, qp));
    round_trips.Add(loop.waiter.now() - start);
    start = loop.waiter.now();
  } while (loop.streams.posted() < all && !loop.TimeIsUp());
  loop.control.AnnounceSent(loop.streams.thread(), loop.streams.posted());
  return Drain(loop);
}

absl::Status Pong(const Loop& loop) {
  const uint32_t qps = loop.streams.parameters().qps;
  while (true) {
    const auto qp = static_cast<uint32_t>(loop.streams.posted() % qps);
    if (loop.streams.arrived() > loop.streams.posted()) {
      METAROCE_RETURN_IF_ERROR(Send(loop, qp));
    } else if (loop.AllArrived()) {
      return Drain(loop);
    } else {
      METAROCE_RETURN_IF_ERROR(Listen(loop, qp));
    }
  }
}

}  // namespace

absl::Status RunLatency(const Loop& loop, RoundTrips& round_trips) {
  if (loop.streams.role() == Role::kClient) return Ping(loop, round_trips);
  return loop.streams.parameters().ping_pong() ? Pong(loop) : absl::OkStatus();
}

}  // namespace metaroce::bench
