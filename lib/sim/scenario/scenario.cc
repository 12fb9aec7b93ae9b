#include "lib/sim/scenario/scenario.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text/text.h"
#include "lib/config/kinds.h"
#include "lib/sim/scenario/document.h"
#include "lib/sim/scenario/override.h"
#include "metaroce/settings.h"

namespace metaroce::scenario {
namespace {

using kinds::Choice;
using kinds::Count;
using kinds::Real;
using kinds::Size;
using kinds::Switch;
using std::chrono::hours;
using std::chrono::microseconds;

constexpr uint64_t kVersion = 1;
constexpr size_t kMaxHosts = 16384;
constexpr size_t kMaxQps = 200'000;
constexpr int64_t kMaxSamples = 2'000'000;
constexpr uint64_t kMaxBytes = uint64_t{1} << 40;
constexpr double kNanosecondsPerKm = 5000;
constexpr size_t kIpv6AndUdpBytes = 40 + 8;
// With preamble and gap, and Ethernet with its FCS.
constexpr size_t kFrameOverhead = 20 + 18 + kIpv6AndUdpBytes;

constexpr kinds::Interval kInstant = {Duration::zero(), hours(1)};
constexpr kinds::Interval kSpan = {Duration(1), hours(1)};
constexpr kinds::Rate kRate = {0.001, 100'000};
constexpr Real kProbability = {0, 1};

// Numbers and ranges between commas, such as "0, 4-7".
struct IndexList {
  size_t count;

  absl::StatusOr<std::vector<size_t>> Parse(absl::string_view text) const {
    std::vector<size_t> indices;
    const std::string tidy = Tidy(text);
    for (const absl::string_view item : absl::StrSplit(tidy, ',')) {
      const size_t dash = item.find('-');
      size_t first = 0;
      size_t last = 0;
      if (!absl::SimpleAtoi(item.substr(0, dash), &first) ||
          !absl::SimpleAtoi(dash == absl::string_view::npos ? item : item.substr(dash + 1),
                            &last) ||
          first > last || last >= count || indices.size() > count) {
        return absl::InvalidArgumentError("");
      }
      for (size_t index = first; index <= last; ++index) indices.push_back(index);
    }
    return indices;
  }
  static bool Allows(std::vector<size_t> indices) {
    std::sort(indices.begin(), indices.end());
    return std::adjacent_find(indices.begin(), indices.end()) == indices.end();
  }
  std::string Accepts() const {
    return absl::StrCat("numbers from 0 to ", count - 1, ", each once, or ranges such as \"0-",
                        count - 1, "\"");
  }
};

absl::Status ReadFabric(const Node* table, Scenario& scenario) {
  SimOptions& fabric = scenario.fabric;
  fabric = {.planes = 8,
            .delay = microseconds(2),
            .queue_bytes = size_t{2} << 20,
            .ecn_bytes = size_t{128} << 10,
            .ecn_max_bytes = size_t{512} << 10,
            .ecn_probability = 0.1,
            .hosts_per_leaf = 16,
            .spines = 16,
            .frame_overhead = kFrameOverhead};
  if (table == nullptr) return absl::OkStatus();
  TableReader reader(*table, "[fabric]");
  reader.Read("hosts", Count{2, kMaxHosts}, scenario.hosts);
  reader.Read("planes", Count{1, kMaxPlanes}, fabric.planes);
  reader.Read("hosts_per_leaf", Count{1, kMaxHosts}, fabric.hosts_per_leaf);
  reader.Read("spines", Count{1, 256}, fabric.spines);
  reader.Read("link_gbps", kRate, fabric.link_gbps);
  reader.Read("spine_gbps", kRate, fabric.spine_gbps);
  if (Duration delay = {}; reader.Read("link_delay", kInstant, delay)) fabric.delay = 2 * delay;
  reader.Read("buffer", Size{0, kMaxBytes}, fabric.queue_bytes);
  reader.Read("ecn", Switch(), fabric.ecn);
  const bool has_min = reader.Read("ecn_min", Size{0, kMaxBytes}, fabric.ecn_bytes);
  reader.Read("ecn_max", Size{0, kMaxBytes}, fabric.ecn_max_bytes);
  reader.Read("ecn_probability", kProbability, fabric.ecn_probability);
  reader.Read("spray", Switch(), fabric.spray);
  reader.Read("joined_planes", Switch(), fabric.joined_planes);
  reader.Read("burst", Count{1, 64, "packets"}, fabric.burst);
  reader.Read("hide_link_rates", Switch(), fabric.hide_link_rates);
  reader.Read("frame_overhead", Size{0, 1024}, fabric.frame_overhead);
  if (size_t mtu = 0; reader.Read("link_mtu", Size{1280, 65535}, mtu) && mtu != 0) {
    fabric.max_pdu = mtu - kIpv6AndUdpBytes;
  }
  reader.Read("receive_buffer", Size{1, kMaxBytes}, fabric.receive_capacity_bytes);
  reader.Read("receive_gbps", kRate, fabric.receive_gbps);
  reader.Require(fabric.ecn_bytes <= fabric.ecn_max_bytes, has_min ? "ecn_min" : "ecn_max",
                 "ecn_min must not exceed ecn_max");
  return reader.Finish();
}

absl::Status ReadDistance(const Node& table, Scenario& scenario) {
  TableReader reader(table, "[[distance]]");
  std::vector<size_t> indices;
  const bool hosts = reader.Read("hosts", IndexList{scenario.hosts}, indices);
  const bool leaves = reader.Read("leaves", IndexList{scenario.leaves()}, indices);
  double km = 0;
  const bool has_km = reader.Read("km", Real{0, 100'000}, km);
  Duration delay(static_cast<Duration::rep>(km * kNanosecondsPerKm));
  const bool has_delay = reader.Read("delay", kInstant, delay);
  reader.Require(hosts != leaves, "leaves", "a distance needs either hosts or leaves");
  reader.Require(has_km != has_delay, "delay", "a distance needs either km or delay");
  METAROCE_RETURN_IF_ERROR(reader.Finish());
  std::vector<Duration>& distances =
      hosts ? scenario.fabric.host_distances : scenario.fabric.leaf_distances;
  distances.resize(hosts ? scenario.hosts : scenario.leaves());
  for (const size_t index : indices) distances[index] = delay;
  return absl::OkStatus();
}

// A key in a nested table is named by its path, as in "profiles.far.flows".
absl::Status ApplySettings(const Node& table, const std::string& prefix, Config& config) {
  for (const Node& node : table.children) {
    if (node.shape == Node::Shape::kValue) {
      METAROCE_RETURN_IF_ERROR(
          From(node.source, ApplySetting(prefix + node.key, node.text, config)));
    } else {
      METAROCE_RETURN_IF_ERROR(ApplySettings(node, prefix + node.key + ".", config));
    }
  }
  return absl::OkStatus();
}

absl::Status ReadSettings(const Node* table, const std::string& prefix, Config& config) {
  if (table == nullptr) return absl::OkStatus();
  METAROCE_RETURN_IF_ERROR(ApplySettings(*table, prefix, config));
  const Config defaults;
  if (config.provider != defaults.provider || config.planes != defaults.planes) {
    return From(table->source, absl::InvalidArgumentError(
                                   "provider and planes are no settings here; use fabric.planes"));
  }
  return From(table->source, Validate(config));
}

void ReadPairs(TableReader& reader, const Scenario& scenario, Traffic& traffic) {
  std::vector<size_t>& from = traffic.from;
  std::vector<size_t>& to = traffic.to;
  reader.Read("from", IndexList{scenario.hosts}, from);
  reader.Read("to", IndexList{scenario.hosts}, to);
  if (traffic.pattern == Pattern::kIncast) {
    reader.Require(to.size() == 1, "to", "an incast needs one host in `to`");
    if (from.empty() && to.size() == 1) {
      for (size_t host = 0; host < scenario.hosts; ++host) {
        if (host != to[0]) from.push_back(host);
      }
    }
  }
  reader.Require(!from.empty() && !to.empty(), "", "a stream needs both `from` and `to`");
  if (from.size() == 1) from.assign(to.size(), size_t{from[0]});
  if (to.size() == 1) to.assign(from.size(), size_t{to[0]});
  reader.Require(from.size() == to.size(), "to",
                 "`from` and `to` must name equally many hosts, unless either names one");
  reader.Require(std::equal(from.begin(), from.end(), to.begin(), to.end(), std::not_equal_to()),
                 "to", "a host cannot send to itself");
}

void ReadMembers(TableReader& reader, const Scenario& scenario, Traffic& traffic) {
  traffic.from.resize(scenario.hosts);
  std::iota(traffic.from.begin(), traffic.from.end(), 0);
  reader.Read("hosts", IndexList{scenario.hosts}, traffic.from);
  reader.Require(traffic.from.size() >= 2, "hosts", "this pattern needs two hosts or more");
  if (traffic.pattern == Pattern::kRingAllReduce) reader.Read("shuffle", Switch(), traffic.shuffle);
}

// `qps` counts those of all the traffic so far.
absl::Status ReadTraffic(const Node& table, size_t& qps, Scenario& scenario) {
  TableReader reader(table, "this [[traffic]]");
  Traffic& traffic = scenario.traffic.emplace_back();
  reader.Read("pattern",
              Choice{{"stream", "incast", "permutation", "ring_all_reduce", "all_to_all"}},
              traffic.pattern);
  const bool pairs = traffic.pattern == Pattern::kStream || traffic.pattern == Pattern::kIncast;
  (pairs ? ReadPairs : ReadMembers)(reader, scenario, traffic);
  reader.Read("qps", Count{1, 30'000}, traffic.qps);
  const size_t senders = traffic.from.size();
  const bool sized = reader.Read("size", Size{1, kMaxBytes}, traffic.size);
  if (pairs || traffic.pattern == Pattern::kPermutation) {
    reader.Require(sized != reader.Read("duration", kSpan, traffic.duration), "duration",
                   "traffic needs either a size or a duration");
  } else {
    reader.Require(traffic.size >= senders * traffic.qps, "size",
                   "a collective needs a size of at least a byte for each rank and QP");
  }
  reader.Read("start", kInstant, traffic.start);
  reader.Require(traffic.start + traffic.duration < scenario.limit, "duration",
                 "this traffic would not end within the run's `limit`");
  reader.Read("message_size", Size{1, 16 << 20}, traffic.message_size);
  qps += senders * traffic.qps * (traffic.pattern == Pattern::kAllToAll ? senders - 1 : 1);
  reader.Require(qps <= kMaxQps, "qps", absl::StrCat("a scenario has at most ", kMaxQps, " QPs"));
  const Node* settings = reader.Table("settings");
  METAROCE_RETURN_IF_ERROR(reader.Finish());

  Config config = scenario.config;
  METAROCE_RETURN_IF_ERROR(ReadSettings(settings, "", config));
  traffic.transport = std::exchange(config.transport, scenario.config.transport);
  if (config == scenario.config) return absl::OkStatus();
  return From(settings->source,
              absl::InvalidArgumentError("traffic can change only the settings of a queue pair"));
}

// The longest that the traffic puts on a link.
size_t FrameBytes(const Scenario& scenario) {
  size_t mtu = 0;
  for (const Traffic& traffic : scenario.traffic)
    mtu = std::max<size_t>(mtu, traffic.transport.mtu);
  return std::min(mtu + kWriteHeaderBytes, scenario.fabric.max_pdu) +
         scenario.fabric.frame_overhead;
}

void ReadTimes(TableReader& reader, Fault& fault, std::vector<std::string>& warnings) {
  reader.Read("at", kInstant, fault.at);
  reader.Read("duration", kSpan, fault.duration);
  reader.Require(fault.duration || fault.kind != Fault::Kind::kPause, "",
                 "a pause needs a duration, or its hosts would never go on");
  const bool has_repeat = reader.Read("repeat", Count{1, 100'000}, fault.repeat);
  if (reader.Read("every", kSpan, fault.every) && !has_repeat) {
    warnings.push_back(fault.source +
                       ": this fault happens once, since it has `every` but no `repeat`");
  }
  reader.Require(fault.repeat == 1 || (fault.duration && fault.every > *fault.duration), "repeat",
                 "a fault that repeats needs a duration, and an `every` that is longer");
}

absl::Status ReadFault(const Node& table, Scenario& scenario) {
  using Kind = Fault::Kind;
  TableReader reader(table, "this [[fault]]");
  Fault& fault = scenario.faults.emplace_back();
  fault.source = table.source;
  const Choice choice = {{"loss", "rate", "silent", "carrier", "drain", "policer", "pause"}};
  if (!reader.Read("kind", choice, fault.kind)) {
    return From(table.source,
                absl::InvalidArgumentError("a fault needs a kind: " + choice.Accepts()));
  }
  if (fault.kind == Kind::kLoss) {
    reader.Require(reader.Read("loss", kProbability, fault.value), "", "this fault needs a loss");
  } else if (fault.kind == Kind::kRate || fault.kind == Kind::kPolicer) {
    reader.Require(reader.Read("gbps", kRate, fault.value), "", "this fault needs gbps");
  }
  if (fault.kind == Kind::kPolicer && reader.Read("burst", Size{1, kMaxBytes}, fault.burst_bytes)) {
    const size_t frame = FrameBytes(scenario);
    reader.Require(
        fault.burst_bytes >= frame, "burst",
        absl::StrCat("a policer's burst is in bytes, not packets, and must hold a frame of ",
                     frame));
  }
  SimLinks& links = fault.links;
  if (fault.kind != Kind::kPause) {
    reader.Read("plane", Count{0, scenario.fabric.planes - 1}, links.plane);
  }
  reader.Read("host", Count{0, scenario.hosts - 1}, links.host);
  if (fault.kind == Kind::kDrain) {
    reader.Require(links.plane.has_value(), "", "a drain needs a plane");
  } else if (fault.kind != Kind::kPause) {
    reader.Read("tier", Choice{{"both", "host", "spine"}}, links.tier);
    reader.Read("leaf", Count{0, scenario.leaves() - 1}, links.leaf);
    reader.Read("spine", Count{0, scenario.fabric.spines - 1}, links.spine);
    reader.Require(!links.host || !(links.leaf || links.spine || links.tier == SimTier::kSpine),
                   "host", "a host's links go with no leaf, no spine and no tier but \"host\"");
    reader.Require(!links.spine || links.tier != SimTier::kHost, "spine",
                   "a spine has no links in the host tier");
  }
  ReadTimes(reader, fault, scenario.warnings);
  return reader.Finish();
}

absl::Status ReadWindow(const Node* table, Scenario& scenario) {
  if (table == nullptr) return absl::OkStatus();
  TableReader reader(*table, "[window]");
  Window& window = scenario.window.emplace();
  reader.Read("from", kInstant, window.from);
  reader.Read("to", kInstant, window.to);
  reader.Require(window.from < window.to, "to", "a window needs a `to` that is after its `from`");
  return reader.Finish();
}

absl::StatusOr<Scenario> Interpret(Node root, const std::vector<std::string>& overrides,
                                   const std::string& swept) {
  for (const std::string& assignment : overrides) {
    METAROCE_RETURN_IF_ERROR(ApplyOverride("--set", assignment, root));
  }
  if (!swept.empty()) METAROCE_RETURN_IF_ERROR(ApplyOverride("--sweep", swept, root));
  Scenario scenario = {.name = root.source};
  TableReader reader(root, "a scenario");
  uint64_t version = 0;
  reader.Read("version", Count{1, 1000}, version);
  // Before anything else, since another version may have other keys.
  if (version != kVersion) {
    return From((root.children.empty() ? root : root.children.front()).source,
                absl::InvalidArgumentError(absl::StrCat(
                    "this program reads scenarios that start with version = ", kVersion)));
  }
  reader.Read("limit", kSpan, scenario.limit);
  if (scenario.limit / scenario.sample > kMaxSamples) {
    scenario.sample = std::chrono::ceil<std::chrono::milliseconds>(scenario.limit / kMaxSamples);
  }
  reader.Read("sample", kSpan, scenario.sample);
  reader.Require(scenario.limit / scenario.sample <= kMaxSamples, "sample",
                 absl::StrCat("`limit` may be at most ", kMaxSamples, " times `sample`"));
  reader.Read("memory", Size{1 << 20, kMaxBytes}, scenario.memory);
  const Node* fabric = reader.Table("fabric");
  const std::vector<Node>& distances = reader.Tables("distance");
  const Node* settings = reader.Table("settings");
  const Node* profiles = reader.Table("profiles");
  const std::vector<Node>& traffic = reader.Tables("traffic");
  const std::vector<Node>& faults = reader.Tables("fault");
  const Node* window = reader.Table("window");
  reader.Require(!traffic.empty(), "", "a scenario needs at least one [[traffic]]");
  METAROCE_RETURN_IF_ERROR(reader.Finish());

  METAROCE_RETURN_IF_ERROR(ReadFabric(fabric, scenario));
  for (const Node& table : distances) METAROCE_RETURN_IF_ERROR(ReadDistance(table, scenario));
  METAROCE_RETURN_IF_ERROR(ReadSettings(settings, "", scenario.config));
  METAROCE_RETURN_IF_ERROR(ReadSettings(profiles, "profiles.", scenario.config));
  size_t qps = 0;
  for (const Node& table : traffic) METAROCE_RETURN_IF_ERROR(ReadTraffic(table, qps, scenario));
  for (const Node& table : faults) METAROCE_RETURN_IF_ERROR(ReadFault(table, scenario));
  METAROCE_RETURN_IF_ERROR(ReadWindow(window, scenario));
  return scenario;
}

}  // namespace

absl::StatusOr<Scenario> ReadScenario(const std::string& path,
                                      const std::vector<std::string>& overrides,
                                      const std::string& swept) {
  METAROCE_ASSIGN_OR_RETURN(Node root, ReadDocument(path));
  return Interpret(std::move(root), overrides, swept);
}

absl::StatusOr<Scenario> ParseScenario(const std::string& text,
                                       const std::vector<std::string>& overrides,
                                       const std::string& swept) {
  METAROCE_ASSIGN_OR_RETURN(Node root, ParseDocument("scenario", text));
  return Interpret(std::move(root), overrides, swept);
}

}  // namespace metaroce::scenario
