#include "lib/sim/scenario/scenario.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/add_counters.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/text/text.h"
#include "base/text/units.h"
#include "lib/config/controllers.h"
#include "lib/sim/scenario/faults.h"
#include "lib/sim/scenario/footprint.h"
#include "lib/sim/scenario/ideal.h"
#include "lib/sim/scenario/metrics.h"
#include "lib/sim/scenario/plan.h"
#include "lib/sim/scenario/qp_sampler.h"
#include "lib/sim/scenario/workload.h"

namespace metaroce::scenario {
namespace {

double Sum(const auto& values) { return std::accumulate(values.begin(), values.end(), 0.0); }

double Share(uint64_t part, uint64_t whole) {
  return Fraction(static_cast<double>(part), static_cast<double>(whole));
}

// One run: it goes from one timed action to the next, and then works out the figures.
class Runner {
 public:
  Runner(const Scenario& scenario, const std::vector<StreamPlan>& plans, SimNetwork& network,
         Workload& workload)
      : scenario_(scenario),
        plans_(plans),
        network_(network),
        workload_(workload),
        faults_(scenario, network, workload),
        start_(network.now()),
        bytes_at_stop_(plans.size()) {
    result_.series = {scenario.sample, std::vector<PlaneSeries>(scenario.fabric.planes)};
    Schedule();
  }

  absl::Status Play(const RunOptions& options) {
    std::optional<QpSampler> qps;
    if (options.sample_qps) qps.emplace(plans_, workload_);
    Duration next_sample = scenario_.sample;
    MemoryWatch memory;
    const std::function<bool()> done = [&] { return workload_.done() || memory.Exhausted(); };
    for (auto action = actions_.begin(); now() < scenario_.limit;) {
      for (; action != actions_.end() && action->first <= now() && !memory.Exhausted(); ++action) {
        METAROCE_RETURN_IF_ERROR(action->second());
      }
      Duration until = std::min(next_sample, scenario_.limit);
      if (action != actions_.end()) until = std::min(until, action->first);
      if (network_.RunUntil(done, until - now())) break;
      if (now() < next_sample) continue;
      TakeSample();
      next_sample += scenario_.sample;
      if (qps) qps->Tick(now());
      if (options.on_progress) options.on_progress(now());
    }
    METAROCE_RETURN_IF_ERROR(From(scenario_.name, memory.status()));
    if (qps) result_.series.qps = qps->Finish();
    return absl::OkStatus();
  }

  Result Finish() && {
    std::vector<double> efficiencies;
    for (size_t stream = 0; stream < plans_.size(); ++stream) {
      const uint32_t mtu = workload_.mtu(stream);
      efficiencies.push_back(Share(mtu, mtu + kWriteHeaderBytes + scenario_.fabric.frame_overhead));
    }
    const Ideal ideal(faults_.fluid_network(), plans_, efficiencies, scenario_.limit);
    Judge();
    MeasureGoodput(ideal);
    MeasureMessages();
    MeasurePackets();
    if (scenario_.window) MeasureWindow(*scenario_.window, ideal);
    MeasureRecovery(ideal);
    return std::move(result_);
  }

 private:
  Duration now() const { return network_.now() - start_; }

  // Actions of one instant keep this order, so a fault at zero is there before the first packet.
  void Schedule() {
    for (const Fault& fault : scenario_.faults) {
      for (size_t i = 0; i < fault.repeat; ++i) {
        const Duration at = fault.at + static_cast<int64_t>(i) * fault.every;
        actions_.emplace(at, [this, &fault] { return faults_.Apply(fault, true, now()); });
        if (!fault.duration) continue;
        actions_.emplace(at + *fault.duration,
                         [this, &fault] { return faults_.Apply(fault, false, now()); });
      }
    }
    for (size_t stream = 0; stream < plans_.size(); ++stream) {
      At(plans_[stream].start, [this, stream] { workload_.Start(stream); });
      if (plans_[stream].bytes != 0) continue;
      At(plans_[stream].stop, [this, stream] {
        bytes_at_stop_[stream] = workload_.PlacedBytes(stream);
        workload_.Stop(stream);
      });
    }
    if (!scenario_.window) return;
    At(scenario_.window->from, [this] { window_from_ = PlacedBytes(); });
    At(scenario_.window->to, [this] { window_to_ = PlacedBytes(); });
  }

  void At(Duration time, auto action) {
    actions_.emplace(time, [action] {
      action();
      return absl::OkStatus();
    });
  }

  std::vector<uint64_t> PlacedBytes() const {
    std::vector<uint64_t> bytes(plans_.size());
    for (size_t stream = 0; stream < bytes.size(); ++stream)
      bytes[stream] = workload_.PlacedBytes(stream);
    return bytes;
  }

  void TakeSample() {
    const auto before = std::exchange(sampled_bytes_, workload_.PlacedBytesByPlane());
    const auto queues = network_.TakePeakQueueBytes();
    for (size_t plane = 0; plane < scenario_.fabric.planes; ++plane) {
      PlaneSeries& series = result_.series.planes[plane];
      series.goodput_gbps.push_back(Gbps(sampled_bytes_[plane] - before[plane], scenario_.sample));
      series.queue_bytes.push_back(queues[plane]);
    }
  }

  void Judge() {
    result_.errors = workload_.errors();
    result_.memory_limited = workload_.memory_limited();
    result_.status = workload_.first_error();
    if (workload_.done()) return;
    result_.status = absl::DeadlineExceededError(absl::StrCat(
        "the traffic had not ended at the `limit` of ", FormatDuration(scenario_.limit)));
  }

  void MeasureGoodput(const Ideal& ideal) {
    Duration first = now();
    Duration last = Duration::zero();
    std::vector<double> shares;
    for (size_t stream = 0; stream < plans_.size(); ++stream) {
      const StreamPlan& plan = plans_[stream];
      const Duration received = workload_.received_at(stream).value_or(network_.now()) - start_;
      const Duration end = std::max(plan.start, std::min(plan.stop, received));
      const uint64_t bytes = bytes_at_stop_[stream].value_or(workload_.PlacedBytes(stream));
      const QpResult& qp = result_.qps.emplace_back(
          QpResult{plan.from, plan.to, bytes, end - plan.start, Gbps(bytes, end - plan.start),
                   ideal.StreamGbps(stream)});
      shares.push_back(Fraction(qp.goodput_gbps, qp.ideal_gbps));
      result_.bytes += bytes;
      first = std::min(first, plan.start);
      last = std::max(last, end);
    }
    result_.elapsed = last - first;
    result_.goodput_gbps = Gbps(result_.bytes, result_.elapsed);
    result_.ideal_gbps = ideal.TotalGbps();
    result_.share_of_ideal = Fraction(result_.goodput_gbps, result_.ideal_gbps);
    result_.mean_share = Sum(shares) / static_cast<double>(shares.size());
    result_.slowest_share = SpreadOf(shares).min;
    result_.jain_index = JainIndex(shares);
  }

  void MeasureMessages() {
    const Histogram& latencies = workload_.latencies_ns();
    result_.slowest_message = Duration(latencies.max());
    result_.message_p50 = Duration(latencies.Percentile(500));
    result_.message_p99 = Duration(latencies.Percentile(990));
    result_.message_p999 = Duration(latencies.Percentile(999));
  }

  void MeasurePackets() {
    Counters& counters = result_.counters;
    for (size_t host = 0; host < scenario_.hosts; ++host) {
      AddCounters(workload_.device(host).counters(), counters);
    }
    const SimStatistics fabric = network_.statistics();
    result_.dropped = Share(fabric.dropped, counters.data_packets_sent);
    result_.overflowed = Share(counters.receive_overflows, counters.data_packets_sent);
    result_.marked = Share(fabric.marked, counters.data_packets_sent);
    result_.retransmitted = Share(counters.retransmissions, counters.data_packets_sent);
    result_.spurious =
        Share(counters.spurious_retransmissions_received, counters.data_packets_sent);
    result_.lost = Share(fabric.lost, fabric.sent);
    result_.peak_queue_bytes = fabric.peak_queue_bytes;
  }

  void MeasureWindow(const Window& window, const Ideal& ideal) {
    // The run may have ended before either.
    if (window_from_.empty()) window_from_ = PlacedBytes();
    if (window_to_.empty()) window_to_ = PlacedBytes();
    std::vector<double> gbps;
    for (size_t stream = 0; stream < plans_.size(); ++stream) {
      gbps.push_back(Gbps(window_to_[stream] - window_from_[stream], window.to - window.from));
      result_.qps[stream].window_gbps = gbps.back();
    }
    const double total = Sum(gbps);
    result_.window = {total, Fraction(total, Sum(ideal.PlaneGbps(window.from, window.to))),
                      Fraction(SpreadOf(gbps).min, total), JainIndex(gbps)};
  }

  void MeasureRecovery(const Ideal& ideal) {
    Series& series = result_.series;
    const auto samples = static_cast<int64_t>(series.planes[0].goodput_gbps.size());
    for (int64_t i = 0; i < samples; ++i) {
      const PlaneRates gbps = ideal.PlaneGbps(i * series.interval, (i + 1) * series.interval);
      for (size_t plane = 0; plane < series.planes.size(); ++plane) {
        series.planes[plane].ideal_gbps.push_back(gbps[plane]);
      }
    }
    const std::vector<Outage> outages = OutagesOf(scenario_);
    result_.failover = MeasureFailover(series, outages, ideal.end());
    result_.failback = MeasureFailback(series, outages, ideal.end());
  }

  const Scenario& scenario_;
  const std::vector<StreamPlan>& plans_;
  SimNetwork& network_;
  Workload& workload_;
  FaultInjector faults_;
  Time start_;
  std::multimap<Duration, std::function<absl::Status()>> actions_;
  std::array<uint64_t, kMaxPlanes> sampled_bytes_ = {};
  // Each of these has the bytes placed, by stream.
  std::vector<std::optional<uint64_t>> bytes_at_stop_;
  std::vector<uint64_t> window_from_;
  std::vector<uint64_t> window_to_;
  Result result_;
};

}  // namespace

absl::Status CheckRunnable(const Scenario& scenario, const Controllers& controllers) {
  std::vector<absl::string_view> own;
  for (const auto& [name, factory] : controllers) own.emplace_back(name);
  Config config = scenario.config;
  absl::Status status = CheckControllerNames(config, own);
  for (const Traffic& traffic : scenario.traffic) {
    config.transport = traffic.transport;
    status.Update(CheckControllerNames(config, own));
  }
  if (status.ok()) status = FitRun(scenario, PlanStreams(scenario, scenario.fabric.seed)).status();
  return From(scenario.name, status);
}

absl::Status CheckSetUp(const Scenario& scenario, const Controllers& controllers) {
  METAROCE_RETURN_IF_ERROR(CheckRunnable(scenario, controllers));
  SimNetwork network(scenario.fabric);
  const std::vector<StreamPlan> plans = PlanStreams(scenario, scenario.fabric.seed);
  return From(scenario.name, Workload::Open(network, scenario, plans, controllers).status());
}

absl::StatusOr<Result> RunScenario(const Scenario& scenario, const RunOptions& options) {
  SimOptions fabric = scenario.fabric;
  fabric.seed = options.seed;
  SimNetwork network(fabric);
  const std::vector<StreamPlan> plans = PlanStreams(scenario, options.seed);
  const auto workload = Workload::Open(network, scenario, plans, options.controllers);
  METAROCE_RETURN_IF_ERROR(From(scenario.name, workload.status()));
  Runner runner(scenario, plans, network, **workload);
  METAROCE_RETURN_IF_ERROR(runner.Play(options));
  Result result = std::move(runner).Finish();
  result.seed = options.seed;
  return result;
}

absl::StatusOr<Result> RunText(const std::string& text, const std::vector<std::string>& overrides,
                               const RunOptions& options) {
  METAROCE_ASSIGN_OR_RETURN(const Scenario scenario, ParseScenario(text, overrides));
  return RunScenario(scenario, options);
}

}  // namespace metaroce::scenario
