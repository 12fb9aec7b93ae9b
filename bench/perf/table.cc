#include "bench/perf/result.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/net/key_ids.h"
#include "base/text/table.h"

namespace metaroce::bench {
namespace {

std::string Rule(const Parameters& parameters) {
  return std::string(parameters.latency() ? 125 : 87, '-') + "\n";
}

std::string Fact(const char* name, const absl::AlphaNum& value) {
  return absl::StrFormat(" %-15s : %s\n", name, value.Piece());
}

const char* OnOff(bool on) { return on ? "ON" : "OFF"; }

std::string GbpsCell(double gbps) { return Fixed(gbps, DecimalsFor(gbps, 2)); }

// The columns start where perftest's do.
std::string Line(const Parameters& parameters, const TableRow& row) {
  TableStyle style = {.indent = " ", .widths = {9, 12, 17, 20}};
  if (parameters.latency()) style.widths = {9, 11, 11, 11, 15, 11, 13, 11};
  return FormatTable({row}, style);
}

TableRow ColumnHeads(const Parameters& parameters) {
  if (!parameters.latency()) {
    return {"#bytes", "#iterations", "BW peak[Gb/sec]", "BW average[Gb/sec]", "MsgRate[Mpps]"};
  }
  return {"#bytes",      "#iterations",   "t_min[usec]", "t_max[usec]", "t_typical[usec]",
          "t_avg[usec]", "t_stdev[usec]", "99%[usec]",   "99.9%[usec]"};
}

// The planes that delivered nothing in a run that should have used them all.
std::vector<size_t> IdlePlanes(const Outcome& outcome) {
  constexpr uint64_t kEnoughPacketsForEach = 64;
  uint64_t delivered = 0;
  uint64_t resent = 0;
  std::array<PlaneCounters, kMaxPlanes> totals = {};
  for (const Result& result : outcome.results) {
    resent += result.ours.counters.retransmissions;
    for (size_t plane = 0; plane < kMaxPlanes; ++plane) {
      const PlaneCounters& ours = result.ours.counters.planes[plane];
      const uint64_t received =
          ours.packets_received +
          (result.peers ? result.peers->counters.planes[plane].packets_received : 0);
      totals[plane].packets_sent += ours.packets_sent;
      totals[plane].packets_received += received;
      delivered += received;
    }
  }
  std::vector<size_t> idle;
  // One message at a time needs only one plane.
  if (outcome.parameters.latency() || delivered < kEnoughPacketsForEach * outcome.planes.size())
    return idle;
  for (size_t plane = 0; plane < outcome.planes.size(); ++plane) {
    // With `wiring`, packets that were not sent again may have arrived on another of the peer's.
    if (totals[plane].packets_received == 0 && totals[plane].packets_sent <= resent)
      idle.push_back(plane);
  }
  return idle;
}

std::string PlanesNote(const Outcome& outcome) {
  if (outcome.planes.size() < 2) return "";
  if (const std::vector<size_t> idle = IdlePlanes(outcome); !idle.empty()) {
    return absl::StrCat(idle.size() == 1 ? " Plane " : " Planes ", absl::StrJoin(idle, ", "),
                        " carried nothing. Try metaroce ping.\n");
  }
  const bool failed = std::ranges::any_of(outcome.results, [](const Result& result) {
    return result.Total(&Counters::plane_failures) > 0;
  });
  return failed ? " A plane fell silent and was avoided. Try metaroce ping.\n" : "";
}

}  // namespace

std::string TableHeader(const Outcome& outcome) {
  const Parameters& parameters = outcome.parameters;
  std::string text = Rule(parameters);
  absl::StrAppendFormat(&text, "                    MetaRoCE %s test\n", parameters.test->title);
  absl::StrAppend(&text, Fact("Provider", outcome.provider),
                  Fact("Planes", absl::StrJoin(outcome.planes, " ")), Fact("Peer", outcome.peer),
                  Fact("Number of qps", parameters.qps), Fact("Mtu", outcome.mtu));
  if (!outcome.psp_key_ids.empty()) text += Fact("PSP", DescribeKeyIds(outcome.psp_key_ids));
  if (parameters.threads > 1) {
    absl::StrAppend(&text, Fact("Threads", parameters.threads),
                    Fact("Shards", absl::StrCat(outcome.shards, " here, ", outcome.peer_shards,
                                                " at the peer")));
  }
  if (parameters.test->verb == Verb::kAtomic) text += Fact("Atomic type", parameters.atomic_type());
  if (parameters.fetches()) text += Fact("Outstand reads", outcome.max_reads);
  if (!parameters.latency()) {
    const uint32_t depth = MakePlan(parameters, Sizes(parameters).front()).depth;
    absl::StrAppend(&text, Fact("TX depth", depth),
                    Fact("Bidirectional", OnOff(parameters.bidirectional)));
  }
  absl::StrAppend(&text, Fact("Verify", OnOff(parameters.verify)), Rule(parameters),
                  Line(parameters, ColumnHeads(parameters)));
  return text;
}

std::string TableLine(const Parameters& parameters, const Result& result) {
  TableRow row = {absl::StrCat(result.plan.size),
                  absl::StrCat(result.messages() / parameters.legs())};
  if (parameters.latency()) {
    const Latency latency = result.latency().value_or(Latency{});
    for (const double us : {latency.min_us, latency.max_us, latency.p50_us, latency.mean_us,
                            latency.stdev_us, latency.p99_us, latency.p999_us}) {
      row.push_back(Fixed(us, 2));
    }
  } else {
    row.insert(row.end(), {GbpsCell(result.peak_gbps()), GbpsCell(result.goodput_gbps()),
                           Fixed(result.messages_per_s() / 1e6, 6)});
  }
  return Line(parameters, row);
}

std::string TableFooter(const Outcome& outcome) {
  std::string text = Rule(outcome.parameters);
  if (!outcome.status.ok() || outcome.results.empty()) return text;
  uint64_t retransmissions = 0;
  uint64_t packets = 0;
  uint64_t fragmented = 0;
  Duration stall = {};
  for (const Result& result : outcome.results) {
    retransmissions += result.Total(&Counters::retransmissions);
    packets += result.Total(&Counters::data_packets_sent);
    fragmented += result.Total(&Counters::packets_fragmented);
    stall = std::max(stall, result.longest_stall());
  }
  absl::StrAppendFormat(&text, " Resent %d of %d packets. Longest stall %.2f ms.%s\n",
                        retransmissions, packets, Seconds(stall) * 1e3,
                        outcome.results.back().verified ? " Every byte verified." : "");
  if (outcome.path_lowered_mtu) {
    absl::StrAppend(&text, " The path is narrower than the links, so the MTU was ", outcome.mtu,
                    ". Try metaroce ping.\n");
  }
  if (fragmented > 0) {
    absl::StrAppend(
        &text, " Sent ", fragmented,
        " packets as fragments: the path is narrower than the link. Try metaroce ping.\n");
  }
  return text + PlanesNote(outcome);
}

std::string ProgressLine(const Parameters& parameters, const Plan& plan, uint64_t messages,
                         Duration elapsed) {
  double done =
      static_cast<double>(messages) / static_cast<double>(plan.iterations * parameters.qps);
  if (const std::optional<Duration> limit = parameters.time_limit()) {
    done = std::max(done, Seconds(elapsed) / Seconds(*limit));
  }
  std::string line = absl::StrFormat(" %-10d %-12d %3.0f%%  %.1f s", plan.size, messages,
                                     std::min(done, 1.0) * 100, Seconds(elapsed));
  if (!parameters.latency()) {
    absl::StrAppend(&line, "  ", GbpsCell(Gbps(messages * plan.size, elapsed)), " Gb/sec");
  } else if (messages > 0) {
    absl::StrAppendFormat(&line, "  %.2f usec",
                          1e6 / parameters.legs() / PerSecond(messages, elapsed));
  }
  return line;
}

}  // namespace metaroce::bench
