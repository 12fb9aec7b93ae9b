#include "bench/limit/limit.h"

#include <nlohmann/json.hpp>
#include <string>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/text/units.h"
#include "tools/cli/commands.h"
#include "lib/command/console.h"
#include "tools/cli/options.h"

namespace metaroce::cli {
namespace {

using Json = nlohmann::ordered_json;

// Each returns its figures as a sentence, and adds them to `json` under the keys that perf uses.
absl::StatusOr<std::string> Bandwidth(const bench::LimitOptions& options, bool dpdk, Json& json) {
  METAROCE_ASSIGN_OR_RETURN(
      const bench::BandwidthLimit limit,
      dpdk ? bench::MeasureDpdkLimit(options) : bench::MeasureBandwidthLimit(options));
  const double gbps = bench::Gbps(limit.bytes, limit.elapsed);
  json["working_set_bytes"] = options.working_set_bytes;
  json["bytes"] = limit.bytes;
  json["elapsed_s"] = bench::Seconds(limit.elapsed);
  json["goodput_gbps"] = gbps;
  return absl::StrFormat("%s limit: %.2f Gbit/s, with %s, CRC and a copy each side, over %s\n",
                         dpdk ? "DPDK" : "UDP", gbps, dpdk ? "memif" : "GSO, GRO",
                         FormatSize(options.working_set_bytes));
}

absl::StatusOr<std::string> Latency(const bench::LimitOptions& options, Json& json) {
  METAROCE_ASSIGN_OR_RETURN(const bench::RoundTrips round_trips,
                            bench::MeasureLatencyLimit(options));
  const bench::Latency latency = round_trips.Summarize().value_or(bench::Latency{});
  json["size"] = bench::kLimitPingBytes;
  json["iterations"] = round_trips.count();
  json["latency_us_min"] = latency.min_us;
  json["latency_us_p50"] = latency.p50_us;
  json["latency_us_p99"] = latency.p99_us;
  return absl::StrFormat("UDP limit: %.2f usec for half a round trip of %d bytes (99%%: %.2f)\n",
                         latency.p50_us, bench::kLimitPingBytes, latency.p99_us);
}

}  // namespace

int Limit(const LimitFlags& flags) {
  const absl::StatusOr<bench::LimitOptions> options = ReadOptions(flags);
  if (!options.ok()) return Refuse(options.status());
  Json json;
  json["test"] = flags.test;
  const absl::StatusOr<std::string> sentence =
      flags.test == "bw" ? Bandwidth(*options, flags.provider == "dpdk", json)
                         : Latency(*options, json);
  if (!sentence.ok()) json["error"] = std::string(sentence.status().message());
  Print(flags.json ? json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n"
                   : sentence.value_or(""));
  return Finish(sentence.status());
}

}  // namespace metaroce::cli
