#include "transport/qp/recovery.h"

#include <bit>
#include <chrono>

#include "absl/strings/str_format.h"
#include "transport/qp/burst.h"
#include "transport/qp/nak.h"

namespace metaroce::transport {
namespace {

// Above the longest backoff (Table 8.4).
constexpr Duration kLongestHrnrGap = std::chrono::milliseconds(250);

bool IsResponse(const PacketId& packet) { return packet.response; }

}  // namespace

Recovery::Recovery(ConnectionContext& context, TagSet& tags, Time now)
    : context_(context),
      tags_(tags),
      router_(context, now),
      cc_(context.config,
          {.planes = router_.pairs().width(),
           .burst = Burst::Capacity(context, context.config.mtu),
           .transmit_ahead = context.engine.info.transmit_ahead,
           .link_gbps = router_.link_gbps(),
           .now = now,
           .controller = context.engine.controllers[context.config.congestion_control](),
           .controller_counters = &context.engine.controller_counters,
           .device_rate = &context.engine.send_rate},
          context.counters),
      rtt_(context.config.initial_rtt),
      connected_at_(now) {}

SendState Recovery::state() const {
  const cc::Windows& windows = cc_.windows();
  return {windows.qwnd(), in_flight_,        windows.active_count(),        rtt_.smoothed(),
          cc_.min_rtt(),  cc_.target_gbps(), router_.pairs().usable_ports()};
}

// Brings all that derives from a flow's tracker and timer up to date.
void Recovery::Sync(uint32_t id) {
  Flow& flow = *flows_[id];
  const uint32_t in_flight = flow.tracker.in_flight();
  in_flight_ += in_flight - std::exchange(flow.counted_in_flight, in_flight);
  // Requests that an HRNR refused must not keep responses out of the window (§4.2.2).
  cc_.SetUse(id, blocked_on_hrnr() ? flow.tracker.Count(IsResponse) : in_flight,
             flow.tracker.room());
  busy_.Assign(id, in_flight > 0);
  may_resend_.Assign(id, flow.tracker.MayResend());
  if (in_flight > 0) deadline_ = std::min(deadline_, flow.timer.deadline());
  if (in_flight_ == 0) not_ready_since_.reset();
}

// Applies the Router's moves. A flow that was moved off a failed pair resends one packet, whose ack
// shows whether the rest were lost or only late.
void Recovery::FollowRouter(Time now) {
  if (const std::optional<Paths::Moves> moves = router_.TakeMoves()) {
    (moves->evicted & busy_).ForEach([&](size_t id) {
      flows_[id]->tracker.Restart(now, ResendCause::kFailover, 1);
      Sync(id);
    });
    moves->returning.ForEach([&](size_t id) { cc_.Drain(id); });
    cc_.SetLinkGbps(router_.link_gbps());
  }
  RefreshDrained();
}

// Gives a new path to each flow that was waiting to move and now has nothing in flight.
void Recovery::RefreshDrained() {
  if (!cc_.windows().draining()) return;
  cc_.TakeDrained().ForEach([&](size_t id) {
    router_.paths().Refresh(
        id, id < flows_.size() ? flows_[id]->timer.last_sent() + Duration(1) : Time());
  });
}

// If one flow has lost packets the others may have too, so all of them start to send tail probes.
void Recovery::SuspectLoss(Time now) {
  if (!suspicion_.Raise(now, rtt_.latest())) return;
  busy_.ForEach([&](size_t id) {
    flows_[id]->timer.Hasten(RttOf(*flows_[id]), /*suspect_loss=*/true);
    deadline_ = std::min(deadline_, flows_[id]->timer.deadline());
  });
}

void Recovery::DropUnwanted() {
  busy_.ForEach([&](size_t id) {
    flows_[id]->tracker.Abandon([&](const PacketId& packet) { return !tags_.Wants(packet); });
    Sync(id);
  });
  RefreshDrained();
}

// ---- What the Transmitter has sent

void Recovery::OnBurstSent(Time now, uint32_t id, uint32_t packets, bool was_idle,
                           bool ack_may_wait) {
  cc_.OnSent(id, packets);
  flows_[id]->timer.SetAckMayWait(ack_may_wait);
  flows_[id]->wrap.OnSent(now, flows_[id]->tracker.next());
  AfterSending(now, id, packets, was_idle);
}

void Recovery::OnBurstResent(Time now, uint32_t id, uint32_t packets) {
  if (packets > 0) flows_[id]->timer.SetAckMayWait(false);
  context_.budget->OnResent(packets);
  AfterSending(now, id, packets, /*was_idle=*/false);
}

void Recovery::AfterSending(Time now, uint32_t id, uint32_t packets, bool was_idle) {
  if (packets > 0) {
    flows_[id]->timer.OnSend(now, was_idle, RttOf(*flows_[id]), suspicion_.active(now));
    router_.OnSent(id, now, packets);
    context_.budget->OnSent(now, packets);
  }
  Sync(id);
}

void Recovery::OnResend(Time now, uint32_t id, const Resend& resend) {
  const ResendCause cause = resend.cause;
  flows_[id]->presumed_lost = resend.last_sent;
  Counters& counters = context_.counters;
  ++counters.retransmissions;
  if (cause == ResendCause::kTailProbe) {
    ++counters.tail_probes;
    flows_[id]->probed_at = std::min(flows_[id]->probed_at, now);
  }
  if (cause == ResendCause::kTimeout) ++counters.timeout_retransmissions;
  if (cause == ResendCause::kSack) {
    ++counters.sack_retransmissions;
    router_.OnLoss(id, now);
    SuspectLoss(now);
  }
  if (cause == ResendCause::kTimeout && flows_[id]->timer.timeouts() > 0) {
    ++flows_[id]->timeout_resends;
  } else if (cause == ResendCause::kSack || cause == ResendCause::kTimeout) {
    cc_.OnLoss(id, cause == ResendCause::kTimeout, resend.last_sent);
  }
}

// ---- Acks

void Recovery::HandleAck(Time now, const wire::AckPacket& ack) {
  Counters& counters = context_.counters;
  ++counters.acks_received;
  if (ack.base.flow >= flows_.size()) {
    ++counters.acks_of_unsent_data;
    return;
  }
  Flow& flow = *flows_[ack.base.flow];
  if (!Accepts(now, ack, flow)) return Sync(ack.base.flow);
  const bool first = !std::exchange(last_heard_, now);
  const bool was_blocked = blocked_on_hrnr();
  if (ack.describes_flow()) {
    HandleFlowState(now, ack, flow);
  } else {
    HandleNak(now, ack, flow);
  }
  Sync(ack.base.flow);
  if (first || blocked_on_hrnr() != was_blocked) {
    busy_.ForEach([&](size_t id) {
      if (first) flows_[id]->timer.Rearm(RttOf(*flows_[id]), suspicion_.active(now));
      Sync(id);
    });
  }
  suspicion_.OnAck(now, now - ack.echo.AgeAt(now), rtt_.smoothed(), in_flight_ > 0);
  router_.OnAck(now, ack);
  FollowRouter(now);
}

// §4.2.3.
bool Recovery::Accepts(Time now, const wire::AckPacket& ack, Flow& flow) {
  Counters& counters = context_.counters;
  const SendTracker::AckCheck check = flow.tracker.Check(ack);
  if (check == SendTracker::AckCheck::kUnsentData) ++counters.acks_of_unsent_data;
  if (check == SendTracker::AckCheck::kMalformed) ++counters.acks_malformed;
  // FSNs start at zero on every connection, so only its echo reveals an ack of an earlier one.
  const Time echoed = now - ack.echo.AgeAt(now);
  const bool ours = echoed >= connected_at_ && flow.wrap.Admits(echoed);
  if (check != SendTracker::AckCheck::kAccept) {
    // After a pause, the peer's answers to our latest resends are stale.
    if (check == SendTracker::AckCheck::kStale && ours) NoteRoundTrip(now, now - echoed);
    return false;
  }

  const Duration age = AgeOf(echoed, flow);
  // A guess sets no limit.
  if (ours && (age <= RttOf(flow).MaxAckAge(context_.config) || !rtt_.measured())) return true;
  ++counters.acks_too_old;
  if (ours) OnTooOld(now, echoed, age, flow);
  return false;
}

// Time that an ack may have waited in our own socket does not count towards its age, as long as the
// flow used no FSNs meanwhile. Its sender may have exited since, and then no other will come.
Duration Recovery::AgeOf(Time echoed, const Flow& flow) const {
  return std::max({context_.engine.last_drained, flow.timer.last_sent(), echoed}) - echoed;
}

// Either the peer has paused, or the round trip has risen.
void Recovery::OnTooOld(Time now, Time echoed, Duration age, Flow& flow) {
  (flow.rtt.measured() ? flow.rtt : rtt_).WidenDeviation(std::max(context_.config.max_rto, age));
  if (flow.timer.timeouts() == 0) return;
  flow.timer.ForgetStall(now);
  if (echoed < flow.first_timed_out_at) flow.only_late = true;
  // Resend now, not when the backed-off timer next fires.
  if (flow.timer.last_sent() <= flow.timed_out_at + flow.rtt.smoothed()) flow.tracker.ProbeTail();
}

// A much shorter round trip shows that a long one was a pause, or a queue that has gone. No flow
// should then wait by the long one.
void Recovery::NoteRoundTrip(Time now, Duration round_trip) {
  if (2 * round_trip < long_round_trip_) {
    long_round_trip_ = Duration::zero();
    rtt_.LimitLatest(round_trip);
    for (const std::unique_ptr<Flow>& flow : flows_) flow->rtt.LimitLatest(round_trip);
    busy_.ForEach([&](size_t id) {
      flows_[id]->timer.Hasten(RttOf(*flows_[id]), suspicion_.active(now));
      deadline_ = std::min(deadline_, flows_[id]->timer.deadline());
    });
  }
  if (2 * round_trip > context_.config.max_rto) {
    long_round_trip_ = std::max(long_round_trip_, round_trip);
  }
}

void Recovery::HandleFlowState(Time now, const wire::AckPacket& ack, Flow& flow) {
  const uint32_t id = ack.base.flow;
  const Time echoed = now - ack.echo.AgeAt(now);
  Duration sample = now - echoed;
  if (2 * sample > context_.config.max_rto || long_round_trip_ > Duration::zero()) {
    // Unless this process has paused, the flow has sent within one RTO.
    sample = std::min(sample, AgeOf(echoed, flow) + 2 * RttOf(flow).MaxRto(context_.config));
    NoteRoundTrip(now, sample);
  }
  const bool data_pending = tags_.HasPacket(!blocked_on_hrnr());
  if (data_pending && WaitsForWindow(id)) window_limited_at_ = now;
  const bool window_limited = window_limited_at_ >= echoed;
  const wire::Fsn una = flow.tracker.una();

  uint32_t delivered = 0;
  uint32_t refused = 0;
  const std::optional<Duration> overtaken_by = flow.tracker.Apply(
      ack, echoed, [&](const PacketId& first, uint32_t packets, bool was_delivered) {
        (was_delivered ? delivered : refused) += packets;
        was_delivered ? tags_.OnDelivered(first, packets)
                      : tags_.OnRefused(first, now, ack.backoff);
      });
  context_.counters.brnr_bits_received += refused;
  if (overtaken_by) NoteReordering(now, id, echoed, *overtaken_by);
  flow.tracker.DetectLosses(ack, {echoed, reordering_.At(now)}, delivered + refused,
                            cc_.windows().fwnd(id), context_.config);

  const cc::AckSignal signal = {
      id, delivered, ack.ce_count, window_limited, sample > rtt_.smoothed(), ack.rate_hint_gbps};
  RecordRtt(sample, flow);
  context_.budget->OnAck(now, {sample, delivered, ack.rate_hint_gbps, context_.config.mtu});
  cc_.OnAck(
      now, signal,
      {sample, {flow.rtt.smoothed(), flow.rtt.deviation()}, {rtt_.smoothed(), rtt_.deviation()}},
      data_pending, tags_.unsent_packets());
  if (delivered + refused > 0) NoteProgress(now, id, echoed, flow.tracker.una() != una);
}

void Recovery::NoteReordering(Time now, uint32_t id, Time echoed, Duration overtaken_by) {
  // A change of path also reorders packets, but is no reason to expect more of that.
  if (!router_.paths().WasOnThisPath(id, echoed - overtaken_by)) return;
  ++context_.counters.reorderings;
  if (context_.config.sack != SackMode::kAdaptive) return;
  reordering_.OnReordering(now, overtaken_by, rtt_.smoothed());
  SuspectLoss(now);  // A real hole may now have no later ack to show it.
}

// For an ack that settled packets. If it answers a tail probe or a timeout, something was lost.
void Recovery::NoteProgress(Time now, uint32_t id, Time echoed, bool una_advanced) {
  Flow& flow = *flows_[id];
  const Time probed_at = std::exchange(flow.probed_at, kNever);
  const bool timed_out = flow.timer.timeouts() > 0;
  const bool by_probe = echoed >= probed_at && !(timed_out && flow.only_late);
  if (by_probe && router_.paths().WasOnThisPath(id, probed_at)) router_.OnLoss(id, now);
  if (by_probe && !timed_out) cc_.OnLoss(id, /*timeout=*/false, flow.presumed_lost);
  if (timed_out && echoed >= flow.first_timed_out_at && !flow.only_late) {
    for (uint32_t i = 0; i < flow.timeout_resends; ++i)
      cc_.OnLoss(id, /*timeout=*/true, flow.presumed_lost);
  }
  if (timed_out ? echoed >= flow.timed_out_at : by_probe) SuspectLoss(now);
  flow.timer.OnProgress(now, una_advanced, flow.rtt, suspicion_.active(now));
  not_ready_since_.reset();
}

// Whether a larger window would have sent more. It would not if the flow's port is busy.
bool Recovery::WaitsForWindow(uint32_t id) const {
  const PortSet free = ~context_.engine.ports.busy();
  return (router_.paths().PortOf(id) & free) != 0 &&
         !(cc_.ready() & router_.paths().FlowsOn(free)).any();
}

void Recovery::RecordRtt(Duration sample, Flow& flow) {
  const bool first = !flow.rtt.measured();
  flow.rtt.Update(sample, context_.config.flow_rtt_gain);
  rtt_.Update(sample, context_.config.qp_rtt_gain);
  // With half its first sample as the deviation (§4.5.1), each new flow of a long path would take
  // several round trips to find a loss.
  if (first && sample > context_.config.min_rto) flow.rtt.LimitDeviation(rtt_.deviation());
  auto& histogram = context_.counters.rtt_histogram;
  const auto microseconds = static_cast<uint64_t>(sample / std::chrono::microseconds(1));
  ++histogram[std::min<size_t>(std::bit_width(microseconds), histogram.size() - 1)];
}

void Recovery::HandleNak(Time now, const wire::AckPacket& nak, Flow& flow) {
  ++CountersOf(nak.status, context_.counters).received;
  if (!rtt_.measured()) {
    const Duration round_trip = nak.echo.AgeAt(now);
    rtt_.Guess(round_trip);
    NoteRoundTrip(now, round_trip);
  }
  // An HRNR may come from a peer with no state, whose sequence fields say little (§8.5.6).
  if (nak.status == wire::AckStatus::kHrnr) {
    // A gap longer than any backoff and a round trip is a pause, ours or the peer's, and does not
    // count in full.
    const Duration gap =
        std::min(now - std::exchange(last_hrnr_, now), kLongestHrnrGap + rtt_.latest());
    not_ready_for_ = not_ready_since_ ? not_ready_for_ + gap : Duration::zero();
    backoff_until_ = now + nak.backoff;
    not_ready_since_ = not_ready_since_.value_or(now);
    flow.timer.Pause(now, *backoff_until_);
    return;
  }
  const PacketId* packet = flow.tracker.Find(nak.cumulative_fsn);
  if (packet == nullptr) return;
  if (nak.status == wire::AckStatus::kFlowUnsupported) {
    if (nak.base.flow > 0) LimitFlows(std::clamp<uint16_t>(nak.rate_hint_gbps, 1, nak.base.flow));
  } else {
    const PacketId id = *packet;
    if (!tags_.OnNak(id, nak.status, nak.cdmsn)) return;
    flow.tracker.Abandon([&](const PacketId& other) { return other == id; });
  }
}

// §8.5.6: the peer has accepted nothing on the flows beyond its count, so their packets are sent
// again on other flows.
void Recovery::LimitFlows(uint32_t count) {
  context_.config.flows = std::min(context_.config.flows, count);
  for (uint32_t id = context_.config.flows; id < flows_.size(); ++id) {
    flows_[id]->tracker.Abandon([&](const PacketId& packet) {
      tags_.Requeue(packet);
      return true;
    });
    Sync(id);
  }
  cc_.CloseFlowsFrom(context_.config.flows);
}

void Recovery::HandleRnrCancel(Time now, const wire::RnrCancelPacket& cancel) {
  ++context_.counters.rnr_cancels_received;
  cc_.OnRateHint(cancel.rate_hint_gbps);
  tags_.OnRnrCancel(cancel.tag, cancel.posted_csn, now);
  // The RNR-Cancel for an HRNR names tag 0, and restarts all tags (§4.10.1).
  if (!blocked_on_hrnr() || cancel.tag != 0) return;
  backoff_until_.reset();
  not_ready_since_.reset();
  busy_.ForEach([&](size_t id) {
    flows_[id]->timer.Resume(now);
    flows_[id]->tracker.Restart(now, ResendCause::kHrnr, 0);
    Sync(id);
  });
}

// ---- Timers

std::optional<Failure> Recovery::HandleTimers(Time now) {
  cc_.HandleTimer(now);
  router_.HandleTimer(now);
  FollowRouter(now);
  if (suspicion_.TakeDueCheck(now) && !blocked_on_hrnr()) CheckForSilentFlows(now);
  if (now < deadline()) return std::nullopt;
  if (backoff_until_ && now >= *backoff_until_) backoff_until_.reset();
  deadline_ = backoff_until_.value_or(kNever);
  std::optional<Failure> failure;
  busy_.ForEach([&](size_t id) {
    if (!failure && now >= flows_[id]->timer.deadline()) failure = HandleExpiry(now, id);
    Sync(id);
  });
  RefreshDrained();
  return failure;
}

void Recovery::CheckForSilentFlows(Time now) {
  Time overdue = kNever;
  busy_.ForEach([&](size_t id) {
    const FlowTimer& timer = flows_[id]->timer;
    if (!suspicion_.WasOvertaken(timer.last_sent())) return;
    overdue = std::min(overdue, timer.last_sent() + 2 * timer.ProbeWait(RttOf(*flows_[id])));
  });
  overdue <= now ? SuspectLoss(now) : suspicion_.CheckBy(overdue);
}

// For a flow whose timer is due: a later time, if there is a reason to wait until then.
Time Recovery::ExpectedBy(Time now, uint32_t id) const {
  if (!last_heard_) return id == busy_.FirstFrom(0) ? now : now + context_.config.max_rto;
  const FlowTimer& timer = flows_[id]->timer;
  if (timer.paused() || timer.timeouts() > 0 || suspicion_.WasOvertaken(timer.last_sent())) {
    return now;
  }
  // Acks of earlier packets are still arriving, and may show that a queue has grown meanwhile. The
  // latest round trip is a lower bound of the RTO (§4.5.2).
  return std::min(timer.last_sent() + rtt_.latest() * 9 / 8, *last_heard_ + timer.wait());
}

std::optional<Failure> Recovery::HandleExpiry(Time now, uint32_t id) {
  Flow& flow = *flows_[id];
  if (const Time expected = ExpectedBy(now, id); expected > now) {
    flow.timer.Postpone(expected);
    return std::nullopt;
  }
  switch (flow.timer.Expire(now)) {
    case FlowTimer::Event::kTailProbe:
      router_.OnUnanswered(id, flow.timer.probes() - 1, flow.probed_at, now, /*timeouts=*/false);
      flow.tracker.ProbeTail();
      return std::nullopt;
    case FlowTimer::Event::kResume:
      if (not_ready_since_ && not_ready_for_ >= context_.hrnr_timeout()) {
        return context_.diagnosis.NotReady(context_, now);
      }
      context_.diagnosis.OnUnanswered(context_, now, not_ready_for_, Silence::kNotReady);
      flow.tracker.Restart(now, ResendCause::kHrnr, 1);
      // Responses had no timeout during the backoff, and the peer may be waiting for one of them.
      flow.tracker.ResendEach(IsResponse, ResendCause::kHrnr);
      return std::nullopt;
    case FlowTimer::Event::kTimeout:
      break;
  }
  const Duration timeout = std::max(context_.TimeoutFor(tags_.HasRequests()), least_timeout());
  if (flow.timer.stalled_for() >= timeout) return Unreachable(now, id, timeout);
  context_.diagnosis.OnUnanswered(context_, now, flow.timer.stalled_for(), SilenceOf(now, flow));
  router_.OnUnanswered(id, flow.timer.timeouts(), now - flow.timer.stalled_for(), now,
                       /*timeouts=*/true);
  if (flow.timer.timeouts() == 1) {
    flow.first_timed_out_at = now;
    flow.only_late = false;
  }
  flow.timed_out_at = now;
  flow.timeout_resends = 0;
  flow.tracker.Restart(now, ResendCause::kTimeout, context_.config.rto_packets);
  return std::nullopt;
}

Silence Recovery::SilenceOf(Time now, const Flow& flow) const {
  if (!last_heard_) return Silence::kFromTheStart;
  return now - *last_heard_ < flow.timer.stalled_for() / 2 ? Silence::kInPart
                                                           : Silence::kAfterAnswers;
}

Failure Recovery::Unreachable(Time now, uint32_t id, Duration timeout) {
  const SendTracker& tracker = flows_[id]->tracker;
  wire::DataPacket packet;
  tags_.Describe(*tracker.Find(tracker.una()), packet);
  const size_t bytes = wire::EncodedSize(packet, context_.engine.framing);
  return context_.diagnosis.Unreachable(
      context_, now, SilenceOf(now, *flows_[id]),
      absl::StrFormat("no ack in %s for a packet of %d bytes", InWords(timeout), bytes), bytes);
}

}  // namespace metaroce::transport
