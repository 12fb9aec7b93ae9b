#include "tests/simulation/scenario.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace metaroce::simulation {

bool Scenario::has_keepalive() const {
  if (network.reports_closed_ports) return true;
  return std::any_of(pairs.begin(), pairs.end(), [](const PairPlan& pair) {
    return pair.ends[0].transport.keepalive + pair.ends[1].transport.keepalive > Duration::zero();
  });
}

uint32_t Scenario::most_gbps() const {
  if (network.hide_link_rates) return 0;
  const double port =
      std::max(network.link_gbps, *std::max_element(link_gbps.begin(), link_gbps.end()));
  return static_cast<uint32_t>(port) * network.planes;
}

uint32_t Scenario::QueueEntriesAt(size_t host, uint32_t shard) const {
  uint32_t entries = work.shared_receives;
  for (const PairPlan& pair : pairs) {
    for (const EndPlan& end : pair.ends) {
      if (end.host != host) continue;
      for (const TagPlan& tag : end.tags) {
        if (tag.send_shard == shard) entries += tag.options.send_depth;
        if (tag.receive_shard == shard && !tag.shared_receives)
          entries += tag.options.receive_depth;
      }
    }
  }
  return entries;
}

std::string Scenario::ToString() const {
  std::string text = absl::StrFormat(
      "%d hosts with %s shards, %d planes (dead %#x), loss %g, duplicate %g, reorder %g, "
      "long delay %g",
      hosts, absl::StrJoin(shards, ", "), network.planes, faults.dead_planes, faults.loss,
      faults.duplicate, faults.reorder, faults.long_delay);
  absl::StrAppendFormat(&text, "\nPDUs of %d bytes, and of %d on planes %#x", network.max_pdu,
                        faults.narrow_pdu, faults.narrow_planes);
  for (size_t pair = 0; pair < pairs.size(); ++pair) {
    absl::StrAppendFormat(&text,
                          "\npair %d: foreign %d, discovers %d, to first shard %d, renewal %d",
                          pair, pairs[pair].foreign, pairs[pair].discovers,
                          pairs[pair].to_first_shard, static_cast<int>(pairs[pair].renewal));
    for (const EndPlan& end : pairs[pair].ends) {
      const TransportConfig& config = end.transport;
      absl::StrAppendFormat(
          &text,
          "\npair %d, host %d: mtu %d, flows %d, receive_flows %d, fwnd_max %d, "
          "max_reads %d, max_responses %d, sack %d, rc_ordering %d, keepalive %d, "
          "%s, port 0 reaches %#x",
          pair, end.host, config.mtu, config.flows, config.receive_flows, config.fwnd_max,
          config.max_reads, config.max_responses, static_cast<int>(config.sack), config.rc_ordering,
          config.keepalive > Duration::zero(), config.congestion_control, config.wiring[0]);
      for (size_t i = 0; i < end.tags.size(); ++i) {
        const TagPlan& tag = end.tags[i];
        absl::StrAppendFormat(&text, "\n  tag %d: shards %d and %d%s%s%s",
                              pairs[pair].tag_numbers[i], tag.send_shard, tag.receive_shard,
                              tag.options.unordered_requests ? " unordered_requests" : "",
                              tag.options.unordered_receives ? " unordered_receives" : "",
                              tag.shared_receives ? " shared_receives" : "");
      }
    }
  }
  return text;
}

}  // namespace metaroce::simulation
