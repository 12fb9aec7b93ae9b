#include "lib/sim/scenario/qp_sampler.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "lib/sim/scenario/metrics.h"

namespace metaroce::scenario {
namespace {

constexpr size_t kMinRows = 32;
constexpr size_t kMaxRows = 1000;
constexpr size_t kMaxEntries = 2'000'000;
constexpr size_t kMaxSingleQps = 8;
// Over fewer, a QP's goodput would show little but whether a burst happened to arrive.
constexpr uint64_t kPacketsForGoodput = 128;

// Until it has, its smoothed RTT is the setting initial_rtt.
bool HasMeasuredRtt(const QueuePair& qp) {
  const Counters counters = qp.counters();
  return std::ranges::max(counters.rtt_histogram) > 0;
}

Spread SpreadOrZero(std::vector<double> values) {
  return values.empty() ? Spread() : SpreadOf(std::move(values));
}

}  // namespace

QpSampler::QpSampler(const std::vector<StreamPlan>& plans, const Workload& workload)
    : plans_(plans),
      workload_(workload),
      max_rows_(std::clamp(kMaxEntries / plans.size(), kMinRows, kMaxRows) / 2 * 2),
      rows_{{Duration::zero(), std::vector<Entry>(plans.size())}} {}

void QpSampler::Tick(Duration now) {
  if (++ticks_ % ticks_per_row_ != 0) return;
  Row& row = rows_.emplace_back(Row{now, {}});
  row.entries.reserve(plans_.size());
  for (size_t stream = 0; stream < plans_.size(); ++stream) {
    const StreamPlan& plan = plans_[stream];
    const SendState state = workload_.sender(stream).send_state();
    const bool measured = rows_[rows_.size() - 2].entries[stream].rtt_us > 0 ||
                          HasMeasuredRtt(workload_.sender(stream));
    row.entries.push_back({workload_.PlacedBytes(stream), state.qwnd, state.in_flight,
                           measured ? static_cast<float>(Seconds(state.smoothed_rtt) * 1e6) : 0,
                           now > plan.start && now <= plan.stop && !workload_.received_at(stream)});
  }
  if (rows_.size() <= max_rows_) return;
  for (size_t i = 1; i <= max_rows_ / 2; ++i) rows_[i] = std::move(rows_[2 * i]);
  rows_.resize(max_rows_ / 2 + 1);
  ticks_per_row_ *= 2;
}

std::vector<QpSeries> QpSampler::Finish() const {
  std::vector<QpSeries> all;
  for (size_t begin = 0, end = 0; begin < plans_.size(); begin = end) {
    const StreamPlan& plan = plans_[end++];
    while (plans_.size() > kMaxSingleQps && end < plans_.size() &&
           plans_[end].traffic == plan.traffic) {
      ++end;
    }
    all.push_back(Summarize(end - begin == 1
                                ? absl::StrCat("QP ", begin, ": ", plan.from, " to ", plan.to)
                                : absl::StrCat("traffic ", plan.traffic),
                            begin, end));
  }
  return all;
}

QpSeries QpSampler::Summarize(std::string name, size_t begin, size_t end) const {
  QpSeries series = {std::move(name), end - begin};
  const size_t span = RowsForGoodput(begin, end);
  for (size_t i = 1; i < rows_.size(); ++i) {
    const Row& row = rows_[i];
    const Row& earlier = rows_[i - std::min(i, span)];
    std::vector<double> gbps;
    std::vector<double> qwnd;
    std::vector<double> in_flight;
    std::vector<double> rtt_us;
    for (size_t stream = begin; stream < end; ++stream) {
      const Entry& entry = row.entries[stream];
      if (!entry.sending) continue;
      gbps.push_back(Gbps(entry.placed_bytes - earlier.entries[stream].placed_bytes,
                          row.time - std::max(earlier.time, plans_[stream].start)));
      qwnd.push_back(entry.qwnd);
      in_flight.push_back(entry.in_flight);
      if (entry.rtt_us > 0) rtt_us.push_back(entry.rtt_us);
    }
    if (gbps.empty()) continue;
    series.samples.push_back({row.time, SpreadOf(std::move(gbps)), SpreadOf(std::move(qwnd)),
                              SpreadOf(std::move(in_flight)), SpreadOrZero(std::move(rtt_us))});
  }
  return series;
}

size_t QpSampler::RowsForGoodput(size_t begin, size_t end) const {
  uint64_t entries = 0;
  uint64_t packets = 1;
  for (size_t stream = begin; stream < end; ++stream) {
    for (const Row& row : rows_) entries += row.entries[stream].sending ? 1 : 0;
    packets += rows_.back().entries[stream].placed_bytes / workload_.mtu(stream);
  }
  // At most a fifth of the time for which a QP sends, so that changes still show.
  return 1 + std::min(kPacketsForGoodput * entries / packets, entries / (end - begin) / 5);
}

}  // namespace metaroce::scenario
