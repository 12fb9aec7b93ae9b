#include "lib/sim/scenario/figures.h"

#include <chrono>
#include <utility>

namespace metaroce::scenario {
namespace {

double Number(auto value) { return static_cast<double>(value); }
double Number(Duration value) { return std::chrono::duration<double, std::milli>(value).count(); }

template <auto member>
std::optional<double> Of(const Result& result) {
  return Number(result.*member);
}

template <auto member>
std::optional<double> OfMessages(const Result& result) {
  if (result.slowest_message == Duration::zero()) return std::nullopt;  // None arrived.
  return Number(result.*member);
}

template <auto member>
std::optional<double> OfWindow(const Result& result) {
  if (!result.window) return std::nullopt;
  return *result.window.*member;
}

template <Recoveries Result::* recoveries, auto member>
std::optional<double> OfRecoveries(const Result& result) {
  if ((result.*recoveries).count == 0) return std::nullopt;
  return Number(result.*recoveries.*member);
}

template <auto member>
constexpr auto kOfFailover = OfRecoveries<&Result::failover, member>;
template <auto member>
constexpr auto kOfFailback = OfRecoveries<&Result::failback, member>;

constexpr Figure kFigures[] = {
    {"goodput_gbps", "goodput", 1, 1, " Gbit/s", Of<&Result::goodput_gbps>},
    {"ideal_gbps", "ideal", 1, 1, " Gbit/s", Of<&Result::ideal_gbps>},
    {"share_of_ideal", "share of ideal", 100, 1, "%", Of<&Result::share_of_ideal>},
    {"mean_share", "mean QP", 100, 1, "%", Of<&Result::mean_share>},
    {"slowest_share", "slowest QP", 100, 1, "%", Of<&Result::slowest_share>},
    {"jain_index", "Jain index", 1, 3, "", Of<&Result::jain_index>},
    {"elapsed_ms", "elapsed", 1, 3, " ms", Of<&Result::elapsed>},
    {"message_p50_ms", "message p50", 1, 3, " ms", OfMessages<&Result::message_p50>},
    {"message_p99_ms", "message p99", 1, 3, " ms", OfMessages<&Result::message_p99>},
    {"message_p999_ms", "message p99.9", 1, 3, " ms", OfMessages<&Result::message_p999>},
    {"slowest_message_ms", "slowest message", 1, 3, " ms", Of<&Result::slowest_message>},
    {"dropped", "queue and policer drops", 100, 3, "%", Of<&Result::dropped>},
    {"overflowed", "dropped by hosts", 100, 3, "%", Of<&Result::overflowed>},
    {"lost", "lost to faults", 100, 3, "%", Of<&Result::lost>},
    {"marked", "marked", 100, 3, "%", Of<&Result::marked>},
    {"retransmitted", "retransmitted", 100, 3, "%", Of<&Result::retransmitted>},
    {"spurious", "spurious", 100, 3, "%", Of<&Result::spurious>},
    {"peak_queue_bytes", "peak queue", 1.0 / 1024, 0, " KiB", Of<&Result::peak_queue_bytes>},
    {"window_goodput_gbps", "window: goodput", 1, 1, " Gbit/s",
     OfWindow<&WindowResult::goodput_gbps>},
    {"window_share_of_ideal", "window: share of ideal", 100, 1, "%",
     OfWindow<&WindowResult::share_of_ideal>},
    {"window_least_fraction", "window: slowest QP's part", 100, 1, "%",
     OfWindow<&WindowResult::least_fraction>},
    {"window_jain_index", "window: Jain index", 1, 3, "", OfWindow<&WindowResult::jain_index>},
    {"failover_median_ms", "failover: median", 1, 2, " ms", kOfFailover<&Recoveries::median>},
    {"failover_worst_ms", "failover: worst", 1, 2, " ms", kOfFailover<&Recoveries::worst>},
    {"failovers_missed", "failover: missed", 1, 0, "", kOfFailover<&Recoveries::missed>},
    {"failback_median_ms", "failback: median", 1, 2, " ms", kOfFailback<&Recoveries::median>},
    {"failback_worst_ms", "failback: worst", 1, 2, " ms", kOfFailback<&Recoveries::worst>},
    {"failbacks_missed", "failback: missed", 1, 0, "", kOfFailback<&Recoveries::missed>},
    {"errors", "errors", 1, 0, "", Of<&Result::errors>},
};

}  // namespace

std::span<const Figure> Figures() { return kFigures; }

const Figure& FigureOf(absl::string_view key) {
  return *std::ranges::find_if(kFigures, [&](const Figure& figure) { return figure.key == key; });
}

std::optional<Spread> SpreadOver(const Trial& trial, const Figure& figure) {
  std::vector<double> values;
  for (const Result& run : trial.runs) {
    if (const std::optional<double> value = figure.of(run)) values.push_back(*value);
  }
  if (values.empty()) return std::nullopt;
  return SpreadOf(std::move(values));
}

}  // namespace metaroce::scenario
