// The state of a connection, for `metaroce stat`. It is computed on demand from what the protocol
// keeps anyway.

#ifndef METAROCE_TRANSPORT_QP_REPORT_H_
#define METAROCE_TRANSPORT_QP_REPORT_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "metaroce/address.h"
#include "metaroce/counters.h"
#include "metaroce/queue_pair.h"
#include "transport/message/tag_report.h"

namespace metaroce::transport {

// A connection's outbound use of one of our ports.
struct PlaneReport {
  uint8_t plane = 0;
  std::string_view state = {};  // The state of its best port pair, whose remote port is `peer`.
  Endpoint peer = {};
  uint32_t window = 0;  // These three are over the flows that are on it now.
  uint32_t in_flight = 0;
  std::optional<Duration> rtt = {};
  uint32_t lately_sent = 0;
  uint32_t lately_lost = 0;
};

struct QueuePairReport {
  uint32_t number = 0;
  std::string_view state = {};
  std::optional<Endpoint> peer = {};
  uint32_t peer_number = 0;
  uint32_t mtu = 0;
  // The peer has sent to it before Connect().
  bool peer_waits = false;
  SendState send = {};
  bool rtt_measured = false;
  std::optional<Duration> since_ack = {};
  Counters counters = {};
  std::vector<PlaneReport> planes = {};
  std::vector<TagReport> tags = {};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_REPORT_H_
