#include "transport/qp/report.h"

#include <algorithm>
#include <array>

#include "transport/qp/connection.h"

namespace metaroce::transport {
namespace {

std::string_view FaultName(PortPairs::Fault reason) {
  switch (reason) {
    case PortPairs::kNone:
      return "up";
    case PortPairs::kPeerNotReady:
      return "peer_not_ready";
    case PortPairs::kDrained:
      return "drained";
    case PortPairs::kSilent:
      return "failed";
    case PortPairs::kDown:
      return "down";
    case PortPairs::kUnproven:
      break;
  }
  return "unproven";
}

std::optional<PlaneReport> ReportPairs(const PortPairs& pairs, uint8_t plane,
                                       const ConnectionContext& context) {
  std::optional<PlaneReport> report;
  uint32_t best = 0;
  for (uint32_t id = 0; id < pairs.size(); ++id) {
    if (pairs[id].local != plane) continue;
    if (!report || pairs.FaultOf(id) < pairs.FaultOf(best)) best = id;
    if (!report) report.emplace().plane = plane;
    report->lately_sent += pairs.watch().lately_sent(id);
    report->lately_lost += pairs.watch().lately_lost(id);
  }
  if (report) {
    report->state = FaultName(pairs.FaultOf(best));
    report->peer = context.peer_planes[pairs[best].remote];
  }
  return report;
}

// No request of the tag is older than its oldest.
void RaiseAge(uint8_t number, Duration age, std::vector<TagReport>& tags) {
  for (TagReport& tag : tags) {
    if (tag.number == number && tag.oldest) tag.oldest->age = std::max(tag.oldest->age, age);
  }
}

}  // namespace

void Recovery::Report(Time now, QueuePairReport& report) const {
  report.send = state();
  report.rtt_measured = rtt_.measured();
  if (not_ready_since_) report.state = "peer_not_ready";
  if (last_heard_) report.since_ack = now - *last_heard_;
  busy_.ForEach([&](size_t id) {
    const Flow& flow = *flows_[id];
    const PacketId* first = flow.tracker.Find(flow.tracker.una());
    if (first == nullptr || first->response) return;
    const Time sent_by = std::min(flow.timer.stalled_since(), not_ready_since_.value_or(kNever));
    RaiseAge(first->tag, now - sent_by, report.tags);
  });
  for (uint32_t port = 0; port < context_.engine.ports.count(); ++port) {
    std::optional<PlaneReport> plane = ReportPairs(router_.pairs(), port, context_);
    if (!plane) continue;
    Duration sum = {};
    int measured = 0;
    router_.paths().FlowsOn(PortBit(port)).ForEach([&](size_t id) {
      plane->window += cc_.windows().fwnd(id);
      if (id >= flows_.size()) return;
      const Flow& flow = *flows_[id];
      plane->in_flight += flow.counted_in_flight;
      // A flow that has lost its window keeps a stale estimate.
      if (!flow.rtt.measured() || (cc_.windows().fwnd(id) == 0 && !cc_.in_fast_start())) return;
      sum += flow.rtt.smoothed();
      ++measured;
    });
    if (measured > 0) plane->rtt = sum / measured;
    report.planes.push_back(*plane);
  }
}

QueuePairReport Connection::Report(Time now) const {
  constexpr std::array<std::string_view, 4> kStates = {"new", "connected", "failed", "closed"};
  QueuePairReport report = {.number = number(),
                            .state = kStates[static_cast<size_t>(state_)],
                            .peer_number = context_.theirs.number,
                            .mtu = mtu(),
                            .peer_waits = state_ == State::kNew && peer_was_early_,
                            .counters = counters(),
                            .tags = tags_.Report(now)};
  if (has_peer()) report.peer = context_.first_peer();
  if (recovery_) recovery_->Report(now, report);
  const Discovery* const discovery = handshake_.discovery();
  if (discovery != nullptr && (!context_.has_wire_numbers() || handshake_.DataAwaitsDiscovery())) {
    report.state = "discovering";
    // It is not known which of several tags began the wait.
    if (report.tags.size() == 1) RaiseAge(report.tags[0].number, discovery->waited(), report.tags);
  }
  return report;
}

}  // namespace metaroce::transport
