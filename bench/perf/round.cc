#include "bench/perf/run.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/process/thread.h"
#include "base/status.h"
#include "bench/perf/loops.h"

namespace metaroce::bench {
namespace {

// One thread's part of a round. It is aligned so that no two threads write to one cache line.
struct alignas(128) Worker {
  Worker(Device& device, const ThreadPlan& part, Role role)
      : streams(device, part, role), round_trips(part.parameters.legs()) {}

  Streams streams;
  std::optional<Credits> credits;
  RoundTrips round_trips;
  Meter meter{Time()};
  std::atomic<uint64_t> messages = 0;  // So far, for the display of progress.
};

class Round {
 public:
  Round(Device& device, Control& control, const Plan& plan, Observer& observer, Outcome& outcome)
      : device_(device), control_(control), plan_(plan), observer_(observer), outcome_(outcome) {
    for (const ThreadPlan& part : DivideAmongThreads(outcome.parameters, plan)) {
      workers_.emplace_back(device, part, outcome.role);
    }
  }

  absl::Status Run(Tally& tally) {
    const Counters before = device_.counters();
    absl::Status status = Connect();
    if (status.ok()) status = Transfer(tally);
    // The target of plain writes, reads or atomics spends the whole test asleep in here.
    if (status.ok()) status = control_.Barrier(Message::kDone);
    for (Worker& worker : workers_) {
      Streams& streams = worker.streams;
      if (status.ok())
        status = streams.CheckAtEnd(control_.peer_sent(streams.thread()).value_or(0));
      streams.Record(tally);
    }
    if (status.ok() && workers_.front().streams.mtu() < outcome_.mtu) {
      outcome_.mtu = workers_.front().streams.mtu();
      outcome_.path_lowered_mtu = true;
    }
    tally.counters = CountedSince(before, device_.counters());
    return status;
  }

 private:
  absl::Status Connect() {
    const Parameters& parameters = outcome_.parameters;
    for (Worker& worker : workers_) {
      const bool first = worker.streams.thread() == 0;
      if (first && outcome_.role == Role::kClient && outcome_.mtu == 0) worker.streams.FailFast();
      METAROCE_RETURN_IF_ERROR(worker.streams.Open(control_));
      if (first) {
        METAROCE_ASSIGN_OR_RETURN(auto backup, worker.streams.OpenBackupTag());
        control_.stream().AddBackup(std::move(backup));
      }
      if (parameters.verify && !parameters.latency() && !parameters.fetches()) {
        METAROCE_ASSIGN_OR_RETURN(worker.credits, Credits::Open(worker.streams, control_));
      }
    }
    if (outcome_.mtu == 0) {
      outcome_.mtu = workers_.front().streams.mtu();
      outcome_.max_reads = workers_.front().streams.max_reads();
      std::set<uint32_t> shards;
      std::set<uint32_t> peer_shards;
      for (const Worker& worker : workers_) {
        shards.insert(worker.streams.shard());
        peer_shards.insert(worker.streams.peer_shard());
      }
      outcome_.shards = shards.size();
      outcome_.peer_shards = peer_shards.size();
      observer_.Connected(outcome_);
    }
    return absl::OkStatus();
  }

  absl::Status Transfer(Tally& tally) {
    // The server sends its kReady last, so it is already running when the client starts its clock.
    if (outcome_.role == Role::kClient) control_.Send(Message::kReady);
    METAROCE_RETURN_IF_ERROR(control_.Expect(Message::kReady).status());
    control_.stream().DropEarlierBackups();
    if (outcome_.role == Role::kServer) control_.Send(Message::kReady);

    const Time start = Now();
    std::vector<std::thread> threads;
    for (size_t i = 1; i < workers_.size(); ++i) {
      absl::StatusOr<std::thread> thread =
          StartThread("metaroce-perf", [&, i] { Work(workers_[i], start); });
      control_.Fail(thread.status());
      if (thread.ok()) threads.push_back(*std::move(thread));
    }
    Work(workers_.front(), start);
    for (std::thread& thread : threads) thread.join();

    RoundTrips round_trips(outcome_.parameters.legs());
    for (const Worker& worker : workers_) {
      tally.elapsed = std::max(tally.elapsed, worker.meter.elapsed());
      tally.longest_stall = std::max(tally.longest_stall, worker.meter.longest_stall());
      round_trips.Merge(worker.round_trips);
    }
    // Threads peak at different times, so the sum of their peaks would be a rate that never was.
    if (workers_.size() == 1) tally.peak_messages_per_s = workers_.front().meter.peak_per_s();
    tally.latency = round_trips.Summarize();
    return control_.failure();
  }

  void Work(Worker& worker, Time start) {
    Streams& streams = worker.streams;
    worker.meter = Meter(start);
    Waiter waiter(device_, streams, control_, [&] {
      worker.messages = std::max(streams.completed(), streams.arrived());
      if (streams.thread() != 0) return;
      streams.RestoreTimeoutIfAnswered();
      uint64_t messages = 0;
      for (const Worker& each : workers_) messages += each.messages;
      observer_.Running(plan_, messages, Now() - start);
    });
    const Loop loop = {streams, control_, waiter, worker.meter};
    const absl::Status status =
        outcome_.parameters.latency()
            ? RunLatency(loop, worker.round_trips)
            : RunBandwidth(loop, worker.credits ? &*worker.credits : nullptr);
    streams.RestoreTimeoutIfAnswered();
    if (!status.ok()) worker.meter.Add(Now(), 0);
    control_.Fail(status);
  }

  Device& device_;
  Control& control_;
  const Plan& plan_;
  Observer& observer_;
  Outcome& outcome_;
  std::deque<Worker> workers_;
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
