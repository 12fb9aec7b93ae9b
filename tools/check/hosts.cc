#include "tools/check/hosts.h"

#include <chrono>

namespace metaroce::check {
namespace {

// How far queues may put two readings of one clock apart. Its rate may be off too (§8.2.2).
constexpr Duration kQueueing = std::chrono::milliseconds(100);
// After this a reading says nothing, since timestamps wrap.
constexpr Duration kMaxReadingAge = std::chrono::seconds(1);
// They bound the memory and the time that a capture of garbage can take.
constexpr size_t kMostPaths = size_t{1} << 20;
constexpr int kMostCandidates = 1024;

}  // namespace

std::optional<Hosts::Reading> Hosts::ClockIn(Time time, const wire::Pdu& pdu) {
  if (pdu.layout().Has(wire::kMeth)) return Reading{time, pdu.AsData().meth.timestamp, false};
  if (pdu.layout().Has(wire::kSaeth)) return Reading{time, pdu.AsAck().echo, true};
  if (!pdu.layout().Has(wire::kControl)) return std::nullopt;
  const wire::ControlHeader control = pdu.AsControl().control;
  const bool response = control.type == wire::ControlType::kEchoResponse;
  if (!response && control.type != wire::ControlType::kEchoRequest) return std::nullopt;
  return Reading{time, control.timestamp, response};
}

std::optional<Hosts::Pair> Hosts::FindOnOtherPlane(const Qps& qps,
                                                   const std::optional<Reading>& reading) const {
  std::optional<Pair> possible;
  int candidates = 0;
  for (auto [each, end] = connections_.equal_range(qps);
       each != end && candidates < kMostCandidates; ++each, ++candidates) {
    const Pair& pair = each->second;
    const auto known = reading
                           ? clocks_.find(reading->of_destination ? pair.destination : pair.source)
                           : clocks_.end();
    if (known == clocks_.end() || abs(reading->time - known->second.time) > kMaxReadingAge) {
      possible = pair;
      continue;
    }
    const Duration elapsed = reading->time - known->second.time;
    const Duration counted(
        static_cast<int32_t>(reading->timestamp.value() - known->second.timestamp.value()));
    if (abs(counted - elapsed) <= kQueueing + abs(elapsed) / 4) return pair;
  }
  // With equal numbers at the two ends there are two candidates, one for each direction.
  return candidates == 1 ? possible : std::nullopt;
}

Hosts::Pair Hosts::Identify(Time time, const Payload& payload, const wire::Pdu& pdu) {
  if (paths_.size() >= kMostPaths) {
    paths_.clear();
    connections_.clear();
    clocks_.clear();
  }
  const Qps qps = {pdu.base().source_qp, pdu.base().destination_qp};
  const Qps swapped = {qps.second, qps.first};
  const std::optional<Reading> reading = ClockIn(time, pdu);
  const auto [path, added] = paths_.try_emplace({payload.source, payload.destination, qps});
  Pair& pair = path->second;
  if (added) {
    if (const auto known = join_planes_ ? FindOnOtherPlane(qps, reading) : std::nullopt) {
      pair = *known;
    } else {
      const bool to_itself = payload.source == payload.destination && qps == swapped;
      pair = {next_id_, to_itself ? next_id_ : next_id_ + 1};
      next_id_ += 2;
      connections_.emplace(qps, pair);
      if (!to_itself) connections_.emplace(swapped, Pair{pair.destination, pair.source});
    }
    paths_.try_emplace({payload.destination, payload.source, swapped},
                       Pair{pair.destination, pair.source});
  }
  if (reading) clocks_[reading->of_destination ? pair.destination : pair.source] = *reading;
  return pair;
}

}  // namespace metaroce::check
