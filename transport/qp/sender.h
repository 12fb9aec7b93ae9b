#ifndef METAROCE_TRANSPORT_QP_SENDER_H_
#define METAROCE_TRANSPORT_QP_SENDER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/bitset256.h"
#include "cc/congestion_control.h"
#include "metaroce/provider.h"
#include "metaroce/queue_pair.h"
#include "transport/flow/flow_timer.h"
#include "transport/flow/loss_suspicion.h"
#include "transport/flow/reorder_window.h"
#include "transport/flow/rtt_estimator.h"
#include "transport/flow/send_tracker.h"
#include "transport/message/failure.h"
#include "transport/message/tag_set.h"
#include "transport/qp/burst.h"
#include "transport/qp/connection_context.h"
#include "transport/qp/prober.h"
#include "transport/qp/router.h"

namespace metaroce::transport {

struct QueuePairReport;

// The outbound half of a connection. It takes packets from the tags, puts them on the flow that
// congestion control chooses, and carries what acks and timers say back to all three.
class Sender {
 public:
  Sender(ConnectionContext& context, TagSet& tags, Prober& prober, Time now);

  // While it is paused, the tags seem to have nothing to send.
  void SetPaused(bool paused) { paused_ = paused; }

  bool HasResend() const { return may_resend_.any() && !backing_off_; }
  bool HasNewData() const { return HasPacket() && cc_.ready().any(); }
  // The ports on which new data has window.
  PortSet ReadyPorts() const { return router_.paths().PortsOf(cc_.ready()); }
  // Writes one burst of one flow: retransmissions if there are any, or else up to `budget` new
  // packets for one of `ports`. Where bursts are to be whole, those also fill up the former. The
  // outbox must have room for a burst.
  void TakeTurn(Time now, uint32_t budget, PortSet ports, Outbox& outbox);

  void HandleAck(Time now, const wire::AckPacket& ack);
  void HandleRnrCancel(Time now, const wire::RnrCancelPacket& cancel);
  void HandleEchoResponse(Time now, const wire::ControlPacket& echo) {
    router_.OnEchoResponse(now, echo);
    FollowRouter(now);
  }
  void OnPortsChanged(Time now) {
    router_.Reassess(now);
    FollowRouter(now);
  }

  // May be early.
  Time deadline() const {
    if (in_flight_ == 0 && !backing_off_) return router_.deadline();
    return std::min({router_.deadline(), deadline_, suspicion_.deadline()});
  }
  // Returns a failure if it is time to give up on the peer (§5.3.1).
  std::optional<Failure> HandleTimers(Time now);

  // Forgets the packets in flight that the tags no longer want.
  void DropUnwanted();

  uint32_t in_flight() const { return in_flight_; }
  // A peer that answers with HRNR has thrown away what is in flight.
  uint32_t in_network() const { return not_ready_since_ ? 0 : in_flight_; }
  // When the present series of HRNRs began, if there is one.
  std::optional<Time> not_ready_since() const { return not_ready_since_; }
  uint32_t burst() const { return cc_.windows().burst(); }
  bool in_fast_start() const { return cc_.in_fast_start(); }
  SendState state() const;
  // Adds to a report that has its tags.
  void Report(Time now, QueuePairReport& report) const;

 private:
  struct Flow {
    explicit Flow(const TransportConfig& config) : rtt(config.initial_rtt), timer(config) {}

    SendTracker tracker;
    RttEstimator rtt;
    FlowTimer timer;
    uint32_t counted_in_flight = 0;
    Time timed_out_at = {};
    Time probed_at = kNever;  // The first tail probe since the last progress.
  };

  bool blocked_on_hrnr() const { return backing_off_ || not_ready_since_; }
  bool HasPacket() const { return !paused_ && tags_.HasPacket(!blocked_on_hrnr()); }
  // A flow that has no sample of its own borrows the QP's.
  const RttEstimator& RttOf(const Flow& flow) const {
    return flow.rtt.measured() ? flow.rtt : rtt_;
  }
  Flow& FlowAt(uint32_t id);
  void Sync(uint32_t id);
  void SyncAll() {
    busy_.ForEach([&](size_t id) { Sync(id); });
  }

  void FollowRouter(Time now);
  void RefreshDrained();
  void SuspectLoss(Time now);
  Bitset256 FlowsOn(PortSet ports) const {
    return ports == kAllPorts ? ~Bitset256() : router_.paths().FlowsOn(ports);
  }

  void SendNew(Time now, const cc::Turn& turn, Burst& burst);
  void SendAgain(Time now, uint32_t id, Burst& burst);
  bool AddWithoutPayload(const PacketId& id, wire::DataPacket& packet, Burst& burst);
  void AfterSending(Time now, uint32_t id, uint32_t packets, bool was_idle);
  void CountResend(Time now, uint32_t id, ResendCause cause);
  wire::DataPacket NewPacket(Time now, uint32_t id) const;

  bool Accepts(Time now, const wire::AckPacket& ack, Flow& flow);
  void HandleFlowState(Time now, const wire::AckPacket& ack, Flow& flow);
  bool WaitsForWindow(uint32_t id) const;
  void NoteReordering(Time now, uint32_t id, Time echoed, Duration overtaken_by);
  void NoteProgress(Time now, uint32_t id, Time echoed, bool una_advanced);
  void RecordRtt(Duration sample, Flow& flow);
  void HandleNak(Time now, const wire::AckPacket& nak, Flow& flow);
  void LimitFlows(uint32_t count);

  void LookForSilentFlows(Time now);
  std::optional<Failure> HandleExpiry(Time now, uint32_t id);

  Failure Unreachable(Time now, uint32_t id, Duration timeout);

  ConnectionContext& context_;
  TagSet& tags_;
  Router router_;
  cc::CongestionControl cc_;
  RttEstimator rtt_;
  ReorderWindow reordering_;
  std::vector<std::unique_ptr<Flow>> flows_;
  Bitset256 busy_;  // The flows with packets in flight.
  Bitset256 may_resend_;
  uint32_t in_flight_ = 0;
  bool paused_ = false;
  // When data last waited for window. It counts for all that was in flight then (§6.1.2).
  Time window_limited_at_ = Time::min();
  Time connected_at_;
  std::optional<Time> last_heard_;
  // The latest ack that no estimate of the round trip could have let in: when, and how old.
  std::optional<std::pair<Time, Duration>> too_late_;
  LossSuspicion suspicion_;
  Time deadline_ = kNever;
  // HRNR (§8.5.6): the present backoff, and the first of an unbroken series.
  std::optional<Time> backing_off_;
  std::optional<Time> not_ready_since_;
  Duration not_ready_for_ = Duration::zero();
  Time last_hrnr_ = {};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_SENDER_H_
