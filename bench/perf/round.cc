#include "bench/perf/round.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/status.h"
#include "bench/perf/loops.h"

namespace metaroce::bench {
namespace {

class Round {
 public:
  Round(Device& device, Control& control, const Plan& plan, Observer& observer, Outcome& outcome)
      : device_(device),
        control_(control),
        observer_(observer),
        outcome_(outcome),
        streams_(device, outcome.parameters, plan, outcome.role) {}

  absl::Status Run(Tally& tally) {
    const Counters before = device_.counters();
    absl::Status status = Connect();
    if (status.ok()) status = Transfer(tally);
    // The target of plain writes, reads or atomics spends the whole test asleep in here.
    if (status.ok()) status = control_.Barrier(Message::kDone);
    if (status.ok()) status = streams_.CheckAtEnd(control_.peer_sent().value_or(0));
    streams_.Record(tally);
    tally.counters = CountedSince(before, device_.counters());
    return status;
  }

 private:
  absl::Status Connect() {
    METAROCE_RETURN_IF_ERROR(streams_.Open(control_));
    const Parameters& parameters = outcome_.parameters;
    if (parameters.verify && !parameters.latency() && !parameters.fetches()) {
      METAROCE_ASSIGN_OR_RETURN(credits_, Credits::Open(streams_, control_));
    }
    if (outcome_.mtu == 0) {
      outcome_.mtu = streams_.mtu();
      outcome_.max_reads = streams_.max_reads();
      observer_.Connected(outcome_);
    }
    return absl::OkStatus();
  }

  absl::Status Transfer(Tally& tally) {
    RoundTrips round_trips(outcome_.parameters.legs());
    // The server sends its kReady last, so it is already running when the client starts its clock.
    if (outcome_.role == Role::kClient) control_.Send(Message::kReady);
    METAROCE_RETURN_IF_ERROR(control_.Expect(Message::kReady).status());
    if (outcome_.role == Role::kServer) control_.Send(Message::kReady);

    Meter meter(Now());
    Waiter waiter(device_, streams_, control_, [&] {
      observer_.Running(streams_.plan(), std::max(streams_.completed(), streams_.arrived()),
                        Now() - meter.start());
    });
    const Loop loop = {streams_, control_, waiter, meter};
    absl::Status status = outcome_.parameters.latency()
                              ? RunLatency(loop, round_trips)
                              : RunBandwidth(loop, credits_ ? &*credits_ : nullptr);
    if (!status.ok()) meter.Add(Now(), 0);
    tally.elapsed = meter.elapsed();
    tally.longest_stall = meter.longest_stall();
    tally.peak_messages_per_s = meter.peak_per_s();
    tally.latency = round_trips.Summarize();
    return status;
  }

  Device& device_;
  Control& control_;
  Observer& observer_;
  Outcome& outcome_;
  Streams streams_;
  std::optional<Credits> credits_;
};

absl::Status CheckAllWereChecked(const Parameters& parameters, const Tally& ours,
                                 const Tally& peers) {
  const bool fetches = parameters.fetches();
  if (ours.checked == (fetches ? ours : peers).completed &&
      peers.checked == (fetches ? peers : ours).completed) {
    return absl::OkStatus();
  }
  return absl::DataLossError(absl::StrCat(ours.completed + peers.completed,
                                          " messages completed, but ", ours.checked + peers.checked,
                                          " arrived"));
}

}  // namespace

absl::Status RunRound(Device& device, Control& control, uint64_t size, Observer& observer,
                      Outcome& outcome) {
  Result& result = outcome.results.emplace_back();
  result.plan = MakePlan(outcome.parameters, size);
  // The QPs outlive Conclude(), so that the peer gets our error before its own QPs fail.
  Round round(device, control, result.plan, observer, outcome);
  METAROCE_RETURN_IF_ERROR(control.Conclude(round.Run(result.ours), result));
  if (outcome.parameters.verify && result.peers) {
    METAROCE_RETURN_IF_ERROR(CheckAllWereChecked(outcome.parameters, result.ours, *result.peers));
    result.verified = true;
  }
  observer.Measured(outcome);
  return absl::OkStatus();
}

}  // namespace metaroce::bench
