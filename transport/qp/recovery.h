#ifndef METAROCE_TRANSPORT_QP_RECOVERY_H_
#define METAROCE_TRANSPORT_QP_RECOVERY_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/bitset256.h"
#include "cc/congestion_control.h"
#include "metaroce/queue_pair.h"
#include "transport/flow/flow_timer.h"
#include "transport/flow/loss_suspicion.h"
#include "transport/flow/reorder_window.h"
#include "transport/flow/rtt_estimator.h"
#include "transport/flow/send_tracker.h"
#include "transport/flow/wrap_guard.h"
#include "transport/message/failure.h"
#include "transport/message/tag_set.h"
#include "transport/qp/connection_context.h"
#include "transport/qp/router.h"

namespace metaroce::transport {

struct QueuePairReport;

// Loss recovery for the outbound flows of a connection (§4.4 to §4.9). It knows which packets are
// in flight, and decides which to resend. The Transmitter does the sending.
//
// An ack that passes the checks of §4.2.3 tells the tags which packets were delivered or refused,
// and its holes mark packets as lost (SendTracker). Congestion control and the Router live here
// because acks and timers drive them too. Each flow has one timer (FlowTimer), for three events:
//
// - Tail probe (§4.7), only while loss is suspected (LossSuspicion): resend the last packet.
// - Timeout (§4.5.2): change the flow's path, and resend from snd.una. The QP fails once snd.una
//   has stood still for ConnectionContext::TimeoutFor().
// - End of an HRNR's backoff (§8.5.6): resend one packet, to see whether the peer is ready.
//
// Until the peer first answers, the timers run on a guess, and a far peer looks like a lost first
// flight. So only one flow times out, and the first answer sets the timers of all. Congestion
// control hears of a timeout only once an echo has shown that the resend was needed.
//
// Invariant: the count of packets in flight, the sets of flows, the deadline and congestion
// control's view of each flow agree with the trackers. Sync() follows every change to a tracker.
class Recovery {
 public:
  Recovery(ConnectionContext& context, TagSet& tags, Time now);

  cc::CongestionControl& cc() { return cc_; }
  const cc::CongestionControl& cc() const { return cc_; }
  Router& router() { return router_; }

  const RttEstimator& rtt() const { return rtt_; }
  // However short its timeout, a QP waits for this long, which allows several resends.
  Duration least_timeout() const { return 16 * std::min(rtt_.smoothed(), rtt_.latest()); }
  uint32_t in_flight() const { return in_flight_; }
  // Leaves out the packets that a peer which answers with HRNRs has discarded.
  uint32_t in_network() const { return not_ready_since_ ? 0 : in_flight_; }
  // When the present series of HRNRs began, if there is one.
  std::optional<Time> not_ready_since() const { return not_ready_since_; }
  // While this is true, responses may be sent but requests may not (§4.2.2).
  bool blocked_on_hrnr() const { return backoff_until_ || not_ready_since_; }
  bool HasResend() const { return may_resend_.any() && !backoff_until_; }
  const Bitset256& may_resend() const { return may_resend_; }

  // The Transmitter adds a burst's packets to this, or takes them from it to resend, and then calls
  // OnBurstSent() or OnBurstResent(). It calls OnResend() for each packet that it resends.
  SendTracker& TrackerOf(uint32_t id) {
    while (flows_.size() <= id) flows_.push_back(std::make_unique<Flow>(context_.config));
    return flows_[id]->tracker;
  }
  void OnBurstSent(Time now, uint32_t id, uint32_t packets, bool was_idle, bool ack_may_wait);
  void OnBurstResent(Time now, uint32_t id, uint32_t packets);
  void OnResend(Time now, uint32_t id, const Resend& resend);
  // Data is waiting for window. That counts for every packet now in flight (§6.1.2).
  void OnWindowLimited(Time now) { window_limited_at_ = now; }
  // Gives up the packets in flight whose requests or responses have failed.
  void DropUnwanted();

  void HandleAck(Time now, const wire::AckPacket& ack);
  void HandleRnrCancel(Time now, const wire::RnrCancelPacket& cancel);
  void HandleEchoResponse(Time now, const wire::ControlPacket& echo) {
    router_.OnEchoResponse(now, echo);
    FollowRouter(now);
  }
  bool Distrust(Time now, PortSet remotes) {
    const bool done = router_.Distrust(now, remotes);
    FollowRouter(now);
    return done;
  }
  void OnPortsChanged(Time now) {
    router_.Reassess(now);
    FollowRouter(now);
  }

  // There may turn out to be nothing to do then.
  Time deadline() const {
    if (in_flight_ == 0 && !backoff_until_) return std::min(router_.deadline(), cc_.deadline());
    return std::min({router_.deadline(), deadline_, suspicion_.deadline(), cc_.deadline()});
  }
  // Returns a failure if it is time to give up on the peer (§5.3.1).
  std::optional<Failure> HandleTimers(Time now);

  SendState state() const;
  // Adds to a report whose tags are filled in.
  void Report(Time now, QueuePairReport& report) const;

 private:
  struct Flow {
    explicit Flow(const TransportConfig& config) : rtt(config.initial_rtt), timer(config) {}

    SendTracker tracker;
    RttEstimator rtt;
    FlowTimer timer;
    WrapGuard wrap;
    uint32_t counted_in_flight = 0;  // Its part of in_flight_.
    uint32_t timeout_resends = 0;    // By the latest timeout, and not yet known to be needed.
    Time timed_out_at = {};
    Time first_timed_out_at = {};  // Since the last progress.
    Time presumed_lost = {};       // When the packet that was last resent had been sent before.
    Time probed_at = kNever;       // The first tail probe since the last progress.
    bool only_late = false;        // A discarded ack has shown that these timeouts were spurious.
  };

  // A flow that has no sample of its own uses the QP's estimate.
  const RttEstimator& RttOf(const Flow& flow) const {
    return flow.rtt.measured() ? flow.rtt : rtt_;
  }
  void Sync(uint32_t id);
  void AfterSending(Time now, uint32_t id, uint32_t packets, bool was_idle);
  void FollowRouter(Time now);
  void RefreshDrained();
  void SuspectLoss(Time now);

  bool Accepts(Time now, const wire::AckPacket& ack, Flow& flow);
  void OnTooOld(Time now, Time echoed, Duration age, Flow& flow);
  Duration AgeOf(Time echoed, const Flow& flow) const;
  void NoteRoundTrip(Time now, Duration round_trip);
  void HandleFlowState(Time now, const wire::AckPacket& ack, Flow& flow);
  bool WaitsForWindow(uint32_t id) const;
  void NoteReordering(Time now, uint32_t id, Time echoed, Duration overtaken_by);
  void NoteProgress(Time now, uint32_t id, Time echoed, bool una_advanced);
  void RecordRtt(Duration sample, Flow& flow);
  void HandleNak(Time now, const wire::AckPacket& nak, Flow& flow);
  void LimitFlows(uint32_t count);

  void CheckForSilentFlows(Time now);
  Time ExpectedBy(Time now, uint32_t id) const;
  std::optional<Failure> HandleExpiry(Time now, uint32_t id);
  Silence SilenceOf(Time now, const Flow& flow) const;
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
  Time window_limited_at_ = Time::min();
  Time connected_at_;
  std::optional<Time> last_heard_;
  // The longest round trip that timers may still go by, if that has lifted them above `max_rto`.
  Duration long_round_trip_ = Duration::zero();
  LossSuspicion suspicion_;
  Time deadline_ = kNever;  // No later than any flow's timer.
  // HRNR (§8.5.6): when the present backoff ends, and when and for how long the series has run.
  std::optional<Time> backoff_until_;
  std::optional<Time> not_ready_since_;
  Duration not_ready_for_ = Duration::zero();
  Time last_hrnr_ = {};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_RECOVERY_H_
