#include "bench/limit/command.h"

#include <memory>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/process/memory.h"
#include "base/status.h"
#include "base/text/units.h"
#include "bench/limit/limit.h"
#include "lib/command/console.h"
#include "lib/command/json.h"

namespace metaroce::bench {
namespace {

using cli::Json;

struct LimitFlags {
  LimitOptions options = {};
  std::string test = {};
  std::string provider = "udp";
  std::optional<std::string> cpus = {};
  bool json = false;
};

absl::Status CheckLimitFlags(LimitFlags& flags) {
  if (flags.test != "bw" && flags.test != "lat")
    return cli::Takes("limit", "bw or lat", flags.test);
  if (flags.provider != "udp" && (flags.provider != "dpdk" || flags.test != "bw")) {
    return cli::Takes("--provider", "udp, or for bw dpdk", flags.provider);
  }
  LimitOptions& options = flags.options;
  options.working_set_bytes -= options.working_set_bytes % kLimitPayloadBytes;
  if (flags.test == "bw") {
    METAROCE_RETURN_IF_ERROR(
        CheckBuffersFit(options.working_set_bytes, 2,
                        "--working-set " + FormatSize(options.working_set_bytes), "lower it"));
  }
  METAROCE_ASSIGN_OR_RETURN(options.cpus,
                            ReadCpus(flags.cpus, /*client_here=*/true, /*server_here=*/true));
  return absl::OkStatus();
}

double GbpsOf(const BandwidthLimit& limit) { return Gbps(limit.bytes, limit.elapsed); }

void AddBandwidth(const LimitOptions& options, const BandwidthLimit& limit, Json& json) {
  json["working_set_bytes"] = options.working_set_bytes;
  json["bytes"] = limit.bytes;
  json["elapsed_s"] = Seconds(limit.elapsed);
  json["goodput_gbps"] = GbpsOf(limit);
}

// Each returns its figures as a sentence, and adds them to `json` under the keys that perf uses.
absl::StatusOr<std::string> ReportDpdk(const LimitOptions& options, Json& json) {
  METAROCE_ASSIGN_OR_RETURN(const BandwidthLimit limit, MeasureDpdkLimit(options));
  AddBandwidth(options, limit, json);
  return absl::StrFormat("DPDK limit: %.2f Gbit/s, with memif, CRC and a copy each side, over %s\n",
                         GbpsOf(limit), FormatSize(options.working_set_bytes));
}

// Either way may be the faster, so each gets half of the time.
absl::StatusOr<std::string> ReportUdp(LimitOptions options, Json& json) {
  options.duration /= 2;
  METAROCE_ASSIGN_OR_RETURN(const BandwidthLimit sent,
                            MeasureBandwidthLimit(options, /*splice=*/false));
  const absl::StatusOr<BandwidthLimit> spliced = MeasureBandwidthLimit(options, /*splice=*/true);
  if (!spliced.ok() && !absl::IsUnimplemented(spliced.status())) return spliced.status();
  const BandwidthLimit& best = spliced.ok() && GbpsOf(*spliced) > GbpsOf(sent) ? *spliced : sent;
  AddBandwidth(options, best, json);
  json["send_gbps"] = GbpsOf(sent);
  json["splice_gbps"] = spliced.ok() ? Json(GbpsOf(*spliced)) : Json();
  return absl::StrFormat(
      "UDP limit: %.2f Gbit/s (send %.2f, splice %s), with GSO, GRO, CRC and a copy each side, "
      "over %s\n",
      GbpsOf(best), GbpsOf(sent),
      spliced.ok() ? absl::StrFormat("%.2f", GbpsOf(*spliced)) : "refused",
      FormatSize(options.working_set_bytes));
}

absl::StatusOr<std::string> ReportLatency(const LimitOptions& options, Json& json) {
  METAROCE_ASSIGN_OR_RETURN(const RoundTrips round_trips, MeasureLatencyLimit(options));
  const Latency latency = round_trips.Summarize().value_or(Latency{});
  json["size"] = kLimitPingBytes;
  json["iterations"] = round_trips.count();
  json["latency_us_min"] = latency.min_us;
  json["latency_us_p50"] = latency.p50_us;
  json["latency_us_p99"] = latency.p99_us;
  return absl::StrFormat("UDP limit: %.2f usec for half a round trip of %d bytes (99%%: %.2f)\n",
                         latency.p50_us, kLimitPingBytes, latency.p99_us);
}

int Limit(const LimitFlags& flags) {
  Json json = {{"test", flags.test}};
  const absl::StatusOr<std::string> sentence =
      flags.test == "lat"        ? ReportLatency(flags.options, json)
      : flags.provider == "dpdk" ? ReportDpdk(flags.options, json)
                                 : ReportUdp(flags.options, json);
  if (!sentence.ok()) json["error"] = std::string(sentence.status().message());
  cli::Print(flags.json ? cli::JsonLine(json) : sentence.value_or(""));
  return cli::Finish(sentence.status());
}

}  // namespace

cli::Subcommand LimitCommand() {
  using cli::SwitchFlag, cli::TextFlag, cli::ValueFlag;
  const auto flags = std::make_shared<LimitFlags>();
  const cli::FlagGroup options = {
      "Options",
      {TextFlag("TEST", "", flags->test,
                "bw streams payloads of 4 KiB between two processes, with a CRC and a copy at each "
                "end, by the faster of send() and splice(). lat reports half a round trip of 8 "
                "bytes, with busy polling."),
       ValueFlag("-D,--duration", "TIME", cli::kRunTime, flags->options.duration,
                 "How long to run."),
       TextFlag("--provider", "NAME", flags->provider,
                "udp (the default), or for bw dpdk, over memif."),
       ValueFlag("--working-set", "SIZE", cli::Bytes{{kLimitPayloadBytes, 1 << 30}},
                 flags->options.working_set_bytes,
                 "The memory that each end of bw cycles through."),
       TextFlag("--cpus", "A,B", flags->cpus,
                "Pin the two processes to these CPUs, or give none. By default each gets half of "
                "the CPUs."),
       SwitchFlag("--json", flags->json, "Print one JSON object, with the keys that perf uses.")}};
  return {.name = "limit",
          .summary = "Measure bare UDP or DPDK on idle cores, to compare with",
          .groups = {options},
          .check = [flags] { return CheckLimitFlags(*flags); },
          .run = [flags] { return Limit(*flags); }};
}

}  // namespace metaroce::bench
