#include "tools/stat/sample.h"

#include <map>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "metaroce/counters.h"

namespace metaroce::stat_tool {
namespace {

struct Metric {
  const char* key;
  const char* name;  // One that ends in _total is a counter.
  const char* help;
};

// Each is given for every kind of object that has its key.
constexpr Metric kMetrics[] = {
    {"bytes_sent", "sent_bytes_total", "Payload sent, retransmissions included."},
    {"bytes_received", "received_bytes_total", "Payload placed in memory."},
    {"packets_sent", "sent_packets_total", "Data packets sent, retransmissions included."},
    {"packets_received", "received_packets_total", "Data packets placed in memory."},
    {"retransmissions", "retransmissions_total", "Data packets sent again."},
    {"timeouts", "timeouts_total", "Data packets sent again after a timeout."},
    {"marks", "marks_total", "Data packets that arrived with a congestion mark."},
    {"rnr_sent", "rnr_sent_total", "NAKs sent for want of a receive."},
    {"rnr_received", "rnr_received_total", "Refusals by a peer that was not ready."},
    {"rtt_ns", "rtt_seconds", "The smoothed round trip."},
    {"min_rtt_ns", "min_rtt_seconds", "The shortest round trip."},
    {"since_ack_ns", "since_ack_seconds", "The time since the peer's last ack."},
    {"window", "window_packets", "The congestion window."},
    {"in_flight", "in_flight_packets", "Packets not yet acknowledged."},
    {"shards", "shards", "The shards that have been made."},
    {"flows", "flows", "Flows that have a window."},
    {"recent_packets", "recent_packets", "Packets sent lately."},
    {"recent_losses", "recent_losses", "Those of the recent packets that were lost."},
    {"qps_using", "qps_using", "Queue pairs that find the plane fit."},
    {"qps_avoiding", "qps_avoiding", "Queue pairs that find the plane unfit."},
    {"requests", "requests", "Requests not yet completed."},
    {"receives", "receives", "Receives posted, and not yet completed."},
    {"unpolled", "unpolled", "Completions that wait in the tag's completion queues."},
    {"age_ns", "age_seconds", "How long, at least, the oldest request has waited."},
};

std::string Label(const char* name, const std::string& value) {
  return absl::StrCat(name, "=\"",
                      absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}),
                      "\"");
}

// `labels`, and one more for each of the object's `keys`.
std::string WithLabels(std::string labels, const Json& object,
                       std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    const bool number = Part(object, key).is_number();
    absl::StrAppend(&labels, labels.empty() ? "" : ",",
                    Label(key, number ? absl::StrCat(Count(object, key)) : Text(object, key)));
  }
  return labels;
}

// The format wants all the samples of a metric together.
class Families {
 public:
  void Add(const std::string& name, std::string_view help, const std::string& labels,
           const absl::AlphaNum& value) {
    std::string& text = families_[name];
    if (text.empty()) {
      absl::StrAppend(&text, "# HELP metaroce_", name, " ", std::string(help), "\n# TYPE metaroce_",
                      name, name.ends_with("_total") ? " counter\n" : " gauge\n");
    }
    absl::StrAppend(&text, "metaroce_", name, "{", labels, "} ", value, "\n");
  }

  void AddFigures(const char* kind, const std::string& labels, const Json& object) {
    for (const Metric& metric : kMetrics) {
      if (!object.contains(metric.key)) continue;
      Add(absl::StrCat(kind, "_", metric.name), metric.help, labels,
          std::string_view(metric.key).ends_with("_ns")
              ? absl::StrFormat("%.9f", Real(object, metric.key) * 1e-9)
              : absl::StrCat(Count(object, metric.key)));
    }
  }

  // What may change goes on a metric of its own, so that the others keep their series.
  void AddObject(const char* kind, const std::string& labels, const Json& object,
                 std::initializer_list<const char*> info) {
    Add(absl::StrCat(kind, "_info"), "Always 1; see the labels.", WithLabels(labels, object, info),
        1);
    AddFigures(kind, labels, object);
  }

  std::string Joined() const {
    std::string all;
    for (const auto& [name, text] : families_) all += text;
    return all;
  }

 private:
  std::map<std::string, std::string> families_;
};

void AddQueuePair(const std::string& labels, const Json& qp, Families& families) {
  families.AddObject("qp", labels, qp, {"state", "peer", "peer_qp"});
  for (const Json& plane : Part(qp, "planes")) {
    families.AddObject("qp_plane", WithLabels(labels, plane, {"plane"}), plane, {"state", "peer"});
  }
  for (const Json& tag : Part(qp, "tags")) {
    const std::string own = WithLabels(labels, tag, {"tag"});
    families.AddFigures("tag", own, tag);
    families.AddFigures("tag_oldest", own, Part(tag, "oldest"));
    families.Add("tag_failed", "Whether a queue of the tag has stopped.", own, tag.count("error"));
  }
}

}  // namespace

std::string PrometheusText(const Json& devices) {
  Families families;
  for (const Json& device : devices) {
    const std::string labels = WithLabels("", device, {"pid", "device"});
    families.AddObject("device", labels, device, {"command", "provider"});
    const Json& counters = Part(device, "counters");
    for (const CounterInfo& info : DescribeCounters()) {
      const std::string name(info.name);
      if (!counters.contains(name) || device.contains(name)) continue;
      families.Add("device_" + name + "_total", info.help, labels, Count(counters, name.c_str()));
    }
    for (const Json& plane : Part(device, "planes")) {
      families.AddObject("plane", WithLabels(labels, plane, {"plane"}), plane,
                         {"name", "address", "state"});
    }
    for (const Json& qp : Part(device, "qps")) {
      AddQueuePair(WithLabels(labels, qp, {"qp"}), qp, families);
    }
  }
  return families.Joined();
}

}  // namespace metaroce::stat_tool
