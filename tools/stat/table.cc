#include "tools/stat/sample.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text/table.h"
#include "base/text/text.h"

namespace metaroce::stat_tool {
namespace {

constexpr size_t kScreenful = 20;
// A request that has waited this long is in trouble, and so is a device that was not driven for as
// long.
constexpr double kLongWaitNs = 1e9;
// A shorter wait is shown without its length.
constexpr double kShortWaitNs = 1e8;

// Each table begins with three columns of words.
std::string Table(const TableRows& rows) {
  return "\n" + FormatTable(rows, {.align = "lllr", .indent = "  "});
}

std::string Figure(const Json& object, const char* key, int decimals = 0, double scale = 1) {
  return object.contains(key) ? Fixed(Real(object, key) * scale, decimals) : "-";
}

std::string Seconds(const Json& object, const char* key) {
  return Figure(object, key, 1, 1e-9) + " s";
}

std::string Hex(const Json& object, const char* key) {
  return absl::StrFormat("%#x", Count(object, key));
}

TableRow Joined(TableRow row, const TableRow& more) {
  row.insert(row.end(), more.begin(), more.end());
  return row;
}

TableRow TrafficHeadings() {
  return {"OUT Gb/s", "IN Gb/s", "RTT us", "WINDOW", "FLIGHT", "RESENT/s", "MARKS/s"};
}

TableRow TrafficCells(const Json& object) {
  return {Figure(object, "send_gbps", 2),    Figure(object, "receive_gbps", 2),
          Figure(object, "rtt_ns", 0, 1e-3), Figure(object, "window"),
          Figure(object, "in_flight"),       Figure(object, "retransmissions_per_s"),
          Figure(object, "marks_per_s")};
}

std::string RecentLoss(const Json& plane) {
  const double sent = Real(plane, "recent_packets");
  if (sent == 0) return "-";
  return Fixed(100 * std::min(1.0, Real(plane, "recent_losses") / sent), 1);
}

std::string PlaneTable(const Json& device) {
  TableRows rows = {Joined(Joined({"PLANE", "ADDRESS", "STATE"}, TrafficHeadings()),
                           {"LOSS %", "QPS", "AVOIDING"})};
  for (const Json& plane : Part(device, "planes")) {
    const TableRow names = {absl::StrCat(Count(plane, "plane"), " ", Text(plane, "name")),
                            Text(plane, "address"), Text(plane, "state")};
    rows.push_back(
        Joined(Joined(names, TrafficCells(plane)),
               {RecentLoss(plane), Figure(plane, "qps_using"), Figure(plane, "qps_avoiding")}));
  }
  return Table(rows);
}

std::string PlaneTableOf(const Json& qp) {
  TableRows rows = {Joined(Joined({"PLANE", "PEER", "STATE"}, TrafficHeadings()), {"LOSS %"})};
  for (const Json& plane : Part(qp, "planes")) {
    const TableRow names = {Figure(plane, "plane"), Text(plane, "peer"), Text(plane, "state")};
    rows.push_back(Joined(Joined(names, TrafficCells(plane)), {RecentLoss(plane)}));
  }
  return rows.size() > 1 ? Table(rows) : "";
}

std::string SumOverTags(const Json& qp, const char* key) {
  uint64_t sum = 0;
  for (const Json& tag : Part(qp, "tags")) sum += Count(tag, key);
  return absl::StrCat(sum);
}

// Tags may share their completion queues.
std::string Unpolled(const Json& qp) {
  uint64_t most = 0;
  for (const Json& tag : Part(qp, "tags")) most = std::max(most, Count(tag, "unpolled"));
  return absl::StrCat(most);
}

std::string QueuePairTable(const std::vector<const Json*>& qps) {
  TableRows rows = {
      Joined(Joined({"QP", "STATE", "PEER"}, TrafficHeadings()), {"REQS", "RECVS", "CQES"})};
  for (const Json* qp : qps) {
    const TableRow names = {
        Hex(*qp, "qp"), Text(*qp, "state"),
        qp->contains("peer") ? Text(*qp, "peer") + "/" + Hex(*qp, "peer_qp") : "-"};
    rows.push_back(
        Joined(Joined(names, TrafficCells(*qp)),
               {SumOverTags(*qp, "requests"), SumOverTags(*qp, "receives"), Unpolled(*qp)}));
  }
  return Table(rows);
}

std::string Awaited(const Json& qp, const Json& oldest) {
  const std::string what = Text(oldest, "waits_for");
  if (Text(qp, "state") != "connected") return "the peer to connect";
  if (what == "receive") return "the peer to post a receive";
  if (what == "turn") return "its turn to be sent";
  if (what == "response") return "the peer's response";
  if (!qp.contains("since_ack_ns")) return "acks; none has ever come";
  if (Real(qp, "since_ack_ns") < kShortWaitNs) return "acks";
  return "acks; the last came " + Seconds(qp, "since_ack_ns") + " ago";
}

std::string Waits(const Json& oldest) {
  return Real(oldest, "age_ns") < kShortWaitNs ? "waits"
                                               : "has waited " + Seconds(oldest, "age_ns");
}

struct Notes {
  std::string text;
  bool trouble = false;
};

Notes NotesOn(const Json& qp) {
  Notes notes;
  const auto add = [&](const std::string& where, const std::string& what, bool trouble = true) {
    absl::StrAppend(&notes.text, "  QP ", Hex(qp, "qp"), where, ": ", Printable(what), "\n");
    notes.trouble = notes.trouble || trouble;
  };
  if (qp.contains("peer_waits_for")) add("", "a peer is sending to it, but it is not connected");
  for (const Json& tag : Part(qp, "tags")) {
    const std::string where = Count(tag, "tag") == 0 ? "" : " tag " + Figure(tag, "tag");
    if (tag.contains("error")) add(where, Text(tag, "error"));
    if (tag.contains("peer_waits_for")) {
      add(where, Text(tag, "peer_waits_for") == "tag"
                     ? "the peer waits for this tag to be created"
                     : "the peer waits for a receive to be posted");
    }
    const Json& oldest = Part(tag, "oldest");
    if (oldest.is_null()) continue;
    add(where,
        absl::StrFormat("oldest request: %s of %d bytes, id %d, %s for %s",
                        Text(oldest, "operation"), Count(oldest, "bytes"), Count(oldest, "id"),
                        Waits(oldest), Awaited(qp, oldest)),
        Real(oldest, "age_ns") >= kLongWaitNs || Text(oldest, "waits_for") == "receive");
  }
  return notes;
}

std::vector<const Json*> Choose(const Json& qps, bool all) {
  std::multimap<std::pair<bool, double>, const Json*> ranked;
  for (const Json& qp : qps) {
    const double gbps = Real(qp, "send_gbps") + Real(qp, "receive_gbps");
    const bool closed = Text(qp, "state") == "closed";
    ranked.emplace(std::pair(!NotesOn(qp).trouble, closed ? 1 : -gbps), &qp);
  }
  std::vector<const Json*> chosen;
  for (const auto& [rank, qp] : ranked) {
    if (all || chosen.size() < kScreenful) chosen.push_back(qp);
  }
  std::ranges::sort(chosen, {}, [](const Json* qp) { return Count(*qp, "qp"); });
  return chosen;
}

// Since the device opened.
std::string PspRefusals(const Json& counters) {
  constexpr std::pair<const char*, const char*> kCauses[] = {
      {"psp_without_key", "under PSP, though no key is set"},
      {"psp_clear_packets", "not under PSP"},
      {"psp_auth_failures", "altered or under another key"},
      {"psp_unknown_association", "for another process"},
      {"psp_replays", "repeated or too late"}};
  std::string text;
  for (const auto& [counter, cause] : kCauses) {
    if (Count(counters, counter) == 0) continue;
    absl::StrAppend(&text, text.empty() ? "  Packets refused: " : "; ", Count(counters, counter),
                    " ", cause);
  }
  return text.empty() ? text : text + ".\n";
}

std::string DeviceTables(const Json& device, const TableOptions& options) {
  std::string text = Printable(
      absl::StrFormat("Process %d (%s), %s device %s: %s Gb/s out, %s in", Count(device, "pid"),
                      Text(device, "command"), Text(device, "provider"), Text(device, "device"),
                      Figure(device, "send_gbps", 2), Figure(device, "receive_gbps", 2)));
  if (Count(device, "shards") > 1)
    absl::StrAppend(&text, ", on ", Count(device, "shards"), " shards");
  if (const std::string psp = Text(device, "psp"); psp.starts_with("key")) {
    absl::StrAppend(&text, ", under PSP with ", Printable(psp));
  }
  text += '\n';
  if (Real(device, "since_progress_ns") >= kLongWaitNs) {
    absl::StrAppend(&text, "  Its progress is manual, and the program has not driven it for ",
                    Seconds(device, "since_progress_ns"), ".\n");
  }
  text += PspRefusals(Part(device, "counters"));
  if (!options.planes_of_qps) text += PlaneTable(device);
  const Json& qps = Part(device, "qps");
  if (qps.empty()) return text;
  const std::vector<const Json*> chosen = Choose(qps, options.all_qps);
  text += QueuePairTable(chosen);
  if (chosen.size() < qps.size()) {
    absl::StrAppend(&text, "  and ", qps.size() - chosen.size(), " more, which --all shows\n");
  }
  std::string notes;
  for (const Json* qp : chosen) {
    if (options.planes_of_qps) text += PlaneTableOf(*qp);
    notes += NotesOn(*qp).text;
  }
  return notes.empty() ? text : absl::StrCat(text, "\n", notes);
}

}  // namespace

std::string Tables(const Json& devices, const TableOptions& options) {
  std::string text;
  for (const Json& device : devices) {
    absl::StrAppend(&text, text.empty() ? "" : "\n", DeviceTables(device, options));
  }
  return text;
}

}  // namespace metaroce::stat_tool
