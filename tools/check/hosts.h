// A connection uses the addresses of many planes, and nothing in a packet says which belong to one
// host. So a new pair of addresses joins the connection that has its QP numbers, unless the
// timestamps show another host's clock.

#ifndef METAROCE_TOOLS_CHECK_HOSTS_H_
#define METAROCE_TOOLS_CHECK_HOSTS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "metaroce/time.h"
#include "tools/check/frame.h"
#include "tools/validity/checker.h"
#include "transport/wire/codec.h"

namespace metaroce::check {

class Hosts {
 public:
  struct Pair {
    validity::HostId source = 0;
    validity::HostId destination = 0;
  };

  // Without `join_planes`, each pair of addresses has connections of its own. That is never wrong,
  // but shows each of them only in part.
  explicit Hosts(bool join_planes) : join_planes_(join_planes) {}

  // `pdu` is valid, and came in `payload`.
  Pair Identify(Time time, const Payload& payload, const wire::Pdu& pdu);

 private:
  // A timestamp, and when it was captured.
  struct Reading {
    Time time = {};
    wire::Timestamp timestamp = {};
    bool of_destination = false;
  };
  using Qps = std::pair<uint32_t, uint32_t>;

  static std::optional<Reading> ClockIn(Time time, const wire::Pdu& pdu);
  std::optional<Pair> FindOnOtherPlane(const Qps& qps, const std::optional<Reading>& reading) const;

  bool join_planes_;
  validity::HostId next_id_ = 0;
  // Each has both directions.
  std::map<std::tuple<HostAddress, HostAddress, Qps>, Pair> paths_;
  std::multimap<Qps, Pair> connections_;
  std::map<validity::HostId, Reading> clocks_;
};

}  // namespace metaroce::check

#endif  // METAROCE_TOOLS_CHECK_HOSTS_H_
