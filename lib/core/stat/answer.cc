#include "lib/core/stat/server.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/add_counters.h"
#include "base/net/key_ids.h"
#include "base/status.h"
#include "lib/core/device_state.h"
#include "transport/qp/report.h"

namespace metaroce::internal {
namespace {

constexpr Duration kLockPatience = std::chrono::seconds(1);
constexpr size_t kQueuePairsPerVisit = 32;

absl::Status LockPatiently(DeviceLock& lock) {
  if (lock.LockWithin(kLockPatience)) return absl::OkStatus();
  return absl::UnavailableError(
      "a thread has held the device's lock for a second; it may be stuck in a callback or a "
      "signal handler");
}

// Runs `visit` under the shard's lock.
absl::Status Visit(Shard& shard, absl::FunctionRef<void()> visit) {
  METAROCE_RETURN_IF_ERROR(LockPatiently(shard.lock()));
  const std::lock_guard hold(shard.lock(), std::adopt_lock);
  visit();
  return absl::OkStatus();
}

// Appends one record. The newline comes first, so no call is needed to end it.
class Record {
 public:
  Record(std::string& out, const char* kind) : out_(out) { absl::StrAppend(&out_, "\n", kind); }

  Record& Number(std::string_view key, uint64_t value) {
    absl::StrAppend(&out_.append("\t").append(key), "=", value);
    return *this;
  }
  Record& Span(std::string_view key, std::optional<Duration> value) {
    return value ? Number(key, std::max(*value, Duration::zero()).count()) : *this;
  }
  Record& Text(std::string_view key, std::string_view value) {
    out_.append("\t").append(key).append(":");
    for (const char c : value) out_ += absl::ascii_iscntrl(c) ? ' ' : c;
    return *this;
  }
  Record& Traffic(const PlaneCounters& counters) {
    return Number("packets_sent", counters.packets_sent)
        .Number("bytes_sent", counters.bytes_sent)
        .Number("packets_received", counters.packets_received)
        .Number("bytes_received", counters.bytes_received)
        .Number("retransmissions", counters.retransmissions)
        .Number("marks", counters.ce_marks_received);
  }
  Record& Totals(const Counters& counters) {
    PlaneCounters sum;
    for (const PlaneCounters& plane : counters.planes) AddCounters(plane, sum);
    return Traffic(sum).Number("timeouts", counters.timeout_retransmissions);
  }

 private:
  std::string& out_;
};

// The plane's entry in the setting `planes`, or "" if that is a count.
std::string PlaneName(const Config& config, size_t plane, size_t planes) {
  if (config.planes.size() != planes) return "";
  const std::string& name = config.planes[plane];
  return std::all_of(name.begin(), name.end(), absl::ascii_isdigit) ? "" : name;
}

// The sums of a device's shards.
struct DeviceTotals {
  Counters counters;
  Time last_driven;  // Of the shard that was driven least recently.
  size_t shards = 0;
};

absl::StatusOr<DeviceTotals> SumShards(DeviceState& device) {
  DeviceTotals totals = {.counters = {}, .last_driven = kNever};
  for (const auto& shard : device.shards().all()) {
    METAROCE_RETURN_IF_ERROR(Visit(*shard, [&] {
      shard->AddCountersTo(totals.counters);
      const transport::Engine& engine = shard->engine();
      totals.last_driven =
          std::min(totals.last_driven,
                   std::max({device.opened(), engine.last_drained(), engine.last_data()}));
    }));
    ++totals.shards;
  }
  totals.counters.events_dropped = device.events().dropped();
  return totals;
}

// It needs the first shard's lock. That shard's address names the device.
void WriteDevice(DeviceState& device, const DeviceTotals& totals, std::string& out) {
  Shard& first = device.shards().first();
  const Provider& provider = first.driver().provider();
  const transport::Engine& engine = first.engine();
  const std::vector<Endpoint>& planes = provider.info().planes;
  const Counters& counters = totals.counters;

  const Time now = first.driver().Now();
  const bool manual = device.config().progress == Progress::kManual;
  Record record(out, "device");
  record.Text("device", provider.Describe(planes[0]))
      .Text("provider", device.provider_name())
      .Text("psp", DescribeKeyIds(provider.info().psp_key_ids))
      .Text("progress", manual ? "manual" : "automatic")
      .Number("shards", totals.shards)
      .Span("clock_ns", now.time_since_epoch())
      .Totals(counters);
  if (manual) record.Span("since_progress_ns", now - totals.last_driven);
  Record all(out, "counters");
  for (const CounterInfo& info : DescribeCounters()) all.Number(info.name, counters.*info.member);

  const transport::LocalPorts& ports = engine.ports();
  for (size_t plane = 0; plane < planes.size(); ++plane) {
    const transport::PortSet port = transport::PortBit(plane);
    const char* state = (ports.up() & port) == 0 ? "down" : "up";
    Record(out, "plane")
        .Number("plane", plane)
        .Text("name", PlaneName(device.config(), plane, planes.size()))
        .Text("address", provider.Describe(planes[plane]))
        .Text("state", (ports.drained() & port) != 0 ? "drained" : state)
        .Number("link_mbps", std::llround(ports.Gbps(port) * 1000))
        .Traffic(counters.planes[plane]);
  }
}

void WriteTag(const transport::TagReport& tag, std::string& out) {
  constexpr std::array<std::string_view, 4> kWaits = {"turn", "ack", "response", "receive"};
  Record record(out, "tag");
  record.Number("tag", tag.number)
      .Number("requests", tag.requests)
      .Number("receives", tag.receives)
      .Number("unpolled", tag.unpolled);
  if (tag.peer_waits) record.Text("peer_waits_for", tag.exists ? "receive" : "tag");
  if (!tag.error.ok()) record.Text("error", std::string(tag.error.message()));
  if (!tag.oldest) return;
  Record(out, "oldest")
      .Text("operation", Name(tag.oldest->operation))
      .Number("id", tag.oldest->id)
      .Number("bytes", tag.oldest->bytes)
      .Span("age_ns", tag.oldest->age)
      .Text("waits_for", kWaits[static_cast<size_t>(tag.oldest->waits_for)]);
}

// `peers` has the address of the QP's peer as text, and then its address on each plane.
void WriteQueuePair(const transport::QueuePairReport& qp, const std::vector<std::string>& peers,
                    size_t shard, std::string& out) {
  Record record(out, "qp");
  record.Number("qp", qp.number).Text("state", qp.state).Number("shard", shard);
  if (qp.peer) record.Text("peer", peers[0]).Number("peer_qp", qp.peer_number);
  if (qp.peer_waits) record.Text("peer_waits_for", "connect");
  if (qp.rtt_measured) {
    record.Span("rtt_ns", qp.send.smoothed_rtt).Span("min_rtt_ns", qp.send.min_rtt);
  }
  record.Number("mtu", qp.mtu)
      .Number("window", qp.send.qwnd)
      .Number("in_flight", qp.send.in_flight)
      .Number("flows", qp.send.active_flows)
      .Span("since_ack_ns", qp.since_ack)
      .Totals(qp.counters)
      .Number("rnr_sent", qp.counters.brnr_sent)
      .Number("rnr_received", qp.counters.brnr_bits_received + qp.counters.hrnr_received);
  for (size_t i = 0; i < qp.planes.size(); ++i) {
    const transport::PlaneReport& plane = qp.planes[i];
    Record(out, "qp_plane")
        .Number("plane", plane.plane)
        .Text("state", plane.state)
        .Text("peer", peers[i + 1])
        .Span("rtt_ns", plane.rtt)
        .Number("window", plane.window)
        .Number("in_flight", plane.in_flight)
        .Number("recent_packets", plane.lately_sent)
        .Number("recent_losses", plane.lately_lost)
        .Traffic(qp.counters.planes[plane.plane]);
  }
  for (const transport::TagReport& tag : qp.tags) {
    // A tag that does not exist is shown only while a peer may still be waiting for it.
    if (tag.exists || qp.state != "closed") WriteTag(tag, out);
  }
}

// A provider expects one caller at a time, so peers are described under the shard's lock. Many QPs
// have the same peers, so the results are cached.
class PeerNames {
 public:
  std::vector<std::string> Of(const transport::QueuePairReport& qp, const Provider& provider) {
    std::vector<std::string> names = {qp.peer ? NameOf(*qp.peer, provider) : ""};
    for (const transport::PlaneReport& plane : qp.planes) {
      names.push_back(NameOf(plane.peer, provider));
    }
    return names;
  }

 private:
  const std::string& NameOf(const Endpoint& peer, const Provider& provider) {
    std::string& name = known_[{peer.host, peer.port}];
    if (name.empty()) name = provider.Describe(peer);
    return name;
  }

  std::map<std::pair<decltype(Endpoint::host), uint32_t>, std::string> known_;
};

absl::Status WriteQueuePairs(Shard& shard, Progress progress, std::string& out) {
  // A shard's own thread would have woken for anything that has arrived.
  const auto driven_at = [&] {
    return progress == Progress::kAutomatic
               ? shard.driver().Now()
               : std::max(shard.engine().last_drained(), shard.engine().last_data());
  };
  std::vector<uint32_t> numbers;
  METAROCE_RETURN_IF_ERROR(Visit(shard, [&] {
    shard.engine().SurveyPlanes(shard.driver().Now(), driven_at());
    shard.FinishCall(/*transmit=*/false);
    numbers = shard.engine().Numbers();
  }));
  std::sort(numbers.begin(), numbers.end());
  PeerNames names;
  for (size_t first = 0; first < numbers.size(); first += kQueuePairsPerVisit) {
    std::vector<std::pair<transport::QueuePairReport, std::vector<std::string>>> reports;
    reports.reserve(kQueuePairsPerVisit);
    METAROCE_RETURN_IF_ERROR(Visit(shard, [&] {
      const Time now = shard.driver().Now();
      for (size_t i = first; i < std::min(first + kQueuePairsPerVisit, numbers.size()); ++i) {
        std::optional<transport::QueuePairReport> qp =
            shard.engine().Report(now, driven_at(), numbers[i]);
        if (!qp) continue;
        std::vector<std::string> peers = names.Of(*qp, shard.driver().provider());
        reports.emplace_back(*std::move(qp), std::move(peers));
      }
    }));
    for (const auto& [qp, peers] : reports) WriteQueuePair(qp, peers, shard.index(), out);
  }
  return absl::OkStatus();
}

absl::Status Execute(DeviceState& device, const std::string& request, std::string& out) {
  if (request == "stat" || request == "planes") {
    METAROCE_ASSIGN_OR_RETURN(const DeviceTotals totals, SumShards(device));
    METAROCE_RETURN_IF_ERROR(
        Visit(device.shards().first(), [&] { WriteDevice(device, totals, out); }));
    if (request == "planes") return absl::OkStatus();
    for (const auto& shard : device.shards().all()) {
      METAROCE_RETURN_IF_ERROR(WriteQueuePairs(*shard, device.config().progress, out));
    }
    return absl::OkStatus();
  }
  const std::pair<std::string, std::string> words =
      absl::StrSplit(request, absl::MaxSplits(' ', 1));
  uint32_t plane = 0;
  if ((words.first != "drain" && words.first != "restore") ||
      !absl::SimpleAtoi(words.second, &plane)) {
    return absl::InvalidArgumentError(
        "it does not know that request; it may be of another release");
  }
  // It sends nothing. That could run the program's callbacks, which under manual progress expect to
  // be on the program's threads.
  return device.shards().SetDrained(plane, words.first == "drain", LockPatiently);
}

}  // namespace

std::string AnswerStat(DeviceState& device, const std::string& request) {
  std::string out;
  const absl::Status status = Execute(device, request, out);
  if (!status.ok()) return RefuseStat(std::string(status.message()));
  out += "\nend\n";
  return out;
}

std::string RefuseStat(const std::string& why) {
  std::string out;
  Record(out, "error").Text("message", why);
  return out + "\n";
}

}  // namespace metaroce::internal
