#include "transport/qp/receiver.h"

#include <algorithm>
#include <utility>

#include "transport/qp/nak.h"
#include "transport/wire/train.h"

namespace metaroce::transport {
namespace {

using wire::AckStatus;

AckStatus NakStatusOf(PacketOutcome outcome) {
  switch (outcome) {
    case PacketOutcome::kNoRoom:
      return AckStatus::kHrnr;
    case PacketOutcome::kAccessError:
      return AckStatus::kAddressInvalid;
    case PacketOutcome::kOperationalError:
      return AckStatus::kOperationalError;
    default:
      return AckStatus::kInvalidRequest;
  }
}

}  // namespace

Receiver::Flow& Receiver::AddFlow(uint16_t id) {
  if (id >= flows_.size()) flows_.resize(id + 1);
  flows_[id] = std::make_unique<Flow>();
  return *flows_[id];
}

bool Receiver::HandleData(Time now, const wire::DataPacket& packet, const Datagram& datagram,
                          std::span<const Datagram>& rest) {
  const Route& from = datagram.route;
  const uint16_t id = packet.base.flow;
  if (id >= context_.config.receive_flows) {
    Nak(packet, AckStatus::kFlowUnsupported, from);
    return true;
  }
  const bool port_is_ready = (context_.engine.ports.ready() & PortBit(from.plane)) != 0;
  ack_on_drained_port_ = !port_is_ready && (ack_on_drained_port_ || packet.meth.timeout);
  Flow& flow = FlowAt(id);
  if (!tags_.stored_packets().empty()) AckStoredPackets();
  // An ack carries the CDMSN of only one tag, so ack the last tag before taking another (§8.5.5).
  if (flow.tag != packet.meth.tag && (flow.ack_due || delayed_ == id)) AckNow(id);
  flow.from = from;
  flow.timestamp = packet.meth.timestamp;
  flow.tag = packet.meth.tag;

  PacketOutcome outcome = PacketOutcome::kOperationalError;
  const ReceiveTracker::Arrival arrival = flow.tracker.Classify(packet.meth.fsn, packet.meth.una);
  if (arrival != ReceiveTracker::Arrival::kNew) {
    OnRepeat(packet, arrival);
  } else {
    if (!stopped_)
      outcome = context_.engine.drops_new_data ? PacketOutcome::kDropped : tags_.Deliver(packet);
    if (outcome == PacketOutcome::kPlaced || outcome == PacketOutcome::kPlacedLast) {
      OnPlaced(now, packet, outcome == PacketOutcome::kPlacedLast, flow);
    } else if (outcome == PacketOutcome::kNoReceive) {
      flow.tracker.Refuse(packet.meth.fsn, packet.meth.una);
      refused_on_ = id;
      tags_.OnNoReceive(packet.meth.tag, now);
      OweAck(id);
    } else if (outcome == PacketOutcome::kHeldUnacked) {
      OweAck(id);  // It may have requested an ack for the packets before it.
    } else if (outcome != PacketOutcome::kDropped &&
               (outcome != PacketOutcome::kOperationalError || now >= silent_until_)) {
      // A packet that gets a NAK is not recorded, so a stale one cannot disturb the flow.
      Nak(packet, NakStatusOf(outcome), from);
    }
    if (!tags_.stored_packets().empty()) AckStoredPackets();
  }
  const bool marked = (from.traffic_class & kEcnMask) == kEcnCongested;
  UpdateRateAdvisor(packet.meth, marked);
  if (marked) {
    CountMark(id, flow);
  } else if (outcome == PacketOutcome::kPlaced && !rest.empty()) {
    rest = rest.subspan(HandleTrain(packet, datagram, rest));
  } else if (outcome == PacketOutcome::kPlacedLast && !rest.empty()) {
    rest = rest.subspan(HandleRun(packet, datagram, rest));
  }
  return outcome != PacketOutcome::kForbidden;
}

// Places the wire::Train that follows `leader`, and returns how many datagrams of `rest` that took.
// Each still has its own mCRC and FSN checked.
uint32_t Receiver::HandleTrain(const wire::DataPacket& leader, const Datagram& datagram,
                               std::span<const Datagram> rest) {
  const wire::Meth& meth = leader.meth;
  const uint32_t mtu = context_.config.mtu;
  if (leader.payload.size() != mtu || meth.padding != 0 || meth.retransmission || meth.timeout)
    return 0;
  const auto [room, left_out] = tags_.RoomForTrain(leader, rest.size());
  if (room.size() < mtu) return 0;
  ReceiveTracker& tracker = flows_[leader.base.flow]->tracker;
  wire::Train train(datagram.bytes, context_.engine.framing);
  // If the leader's FSN is the highest so far, with no hole below it, all that follow are new.
  const bool in_order = tracker.IsNext(meth.fsn + 1, meth.una);
  uint32_t read = 0;
  bool ack_request = false;
  const auto next_payload = [&]() -> const std::byte* {
    const Datagram& next = rest[read++];
    const std::byte* payload = next.route == datagram.route ? train.Read(next.bytes) : nullptr;
    if (payload == nullptr || (!in_order && tracker.Classify(meth.fsn + read, meth.una) !=
                                                ReceiveTracker::Arrival::kNew)) {
      return nullptr;
    }
    ack_request = ack_request || wire::Train::AsksForAck(next.bytes);
    return payload;
  };
  // A packet whose memory can no longer be written is left to HandleData(), which refuses it.
  uint32_t packets = left_out ? 0 : room.StoreEach(mtu, next_payload);
  while (left_out && (packets + size_t{1}) * mtu <= room.size() && next_payload() != nullptr)
    ++packets;
  if (packets == 0) return 0;
  if (in_order) tracker.DeliverNext(packets);
  for (uint32_t i = 1; !in_order && i <= packets; ++i) tracker.Deliver(meth.fsn + i, meth.una);

  tags_.OnTrain(leader, packets, room.Slice(0, left_out ? 0 : size_t{packets} * mtu));
  CountPlaced(datagram.route, packets, uint64_t{packets} * mtu);
  context_.engine.advisor.OnData(sender_entry_, peer_has_more_, packets * mtu, /*marked=*/false);
  if (ack_request || !in_order) {
    ReleaseAck();
    OweAck(leader.base.flow);
  }
  return packets;
}

// The same for a wire::MessageRun.
uint32_t Receiver::HandleRun(const wire::DataPacket& leader, const Datagram& datagram,
                             std::span<const Datagram> rest) {
  ReceiveTracker& tracker = flows_[leader.base.flow]->tracker;
  if (rest[0].bytes.size() != datagram.bytes.size() || !wire::MessageRun::MayLead(leader) ||
      !tracker.IsNext(leader.meth.fsn + 1, leader.meth.una)) {
    return 0;
  }
  wire::MessageRun run(leader, datagram.bytes, context_.engine.framing);
  const uint32_t packets = tags_.DeliverRun(leader, run, datagram.route, rest);
  if (packets == 0) return 0;
  tracker.DeliverNext(packets);
  CountPlaced(datagram.route, packets, packets * leader.payload.size());
  context_.engine.advisor.OnData(sender_entry_, peer_has_more_, packets * context_.config.mtu,
                                 /*marked=*/false);
  ReleaseAck();
  OweAck(leader.base.flow);
  return packets;
}

// Acknowledges held packets that have now been stored. The flow's tracker had no record of them, so
// the sender may have skipped their FSNs meanwhile (§4.9).
void Receiver::AckStoredPackets() {
  for (const UnacknowledgedPacket& packet : tags_.stored_packets()) {
    Flow& flow = *flows_[packet.flow];
    if (flow.tracker.Classify(packet.fsn, packet.una) != ReceiveTracker::Arrival::kNew) continue;
    flow.tracker.Deliver(packet.fsn, packet.una);
    CountPlaced(flow.from, 1, packet.bytes);
    OweAck(packet.flow);
  }
  tags_.stored_packets().clear();
}

void Receiver::CountPlaced(const Route& from, uint32_t packets, uint64_t bytes) {
  Counters& counters = context_.counters;
  counters.data_packets_received += packets;
  counters.planes[from.plane].packets_received += packets;
  counters.planes[from.plane].bytes_received += bytes;
}

// Tells the rate advisor whether the peer has more to send. Paths differ in delay, so this goes by
// the packet that was sent last, which need not be the one that arrived last.
void Receiver::UpdateRateAdvisor(const wire::Meth& meth, bool marked) {
  constexpr uint32_t kMostReordering = 100'000'000;  // In ticks of about a nanosecond.
  const uint32_t age = latest_sent_.value_or(meth.timestamp).value() - meth.timestamp.value();
  if (age == 0 || age > kMostReordering) {
    latest_sent_ = meth.timestamp;
    peer_has_more_ = meth.rate_hint_gbps != 0;
  }
  context_.engine.advisor.OnData(sender_entry_, peer_has_more_, context_.config.mtu, marked);
}

void Receiver::OnRepeat(const wire::DataPacket& packet, ReceiveTracker::Arrival arrival) {
  Counters& counters = context_.counters;
  if (arrival == ReceiveTracker::Arrival::kOutOfWindow) {
    ++counters.out_of_window_received;
  } else {
    ++counters.duplicates_received;
    if (packet.meth.retransmission) ++counters.spurious_retransmissions_received;
    if (packet.meth.timeout) ++counters.spurious_timeouts_received;
  }
  OweAck(packet.base.flow);
}

void Receiver::OnPlaced(Time now, const wire::DataPacket& packet, bool whole, Flow& flow) {
  const wire::Meth& meth = packet.meth;
  const bool was_in_order = flow.tracker.in_order();
  flow.tracker.Deliver(meth.fsn, meth.una);

  CountPlaced(flow.from, 1, packet.payload.size());
  Counters& counters = context_.counters;
  if (meth.retransmission) ++counters.necessary_retransmissions_received;
  if (meth.timeout) ++counters.necessary_timeouts_received;

  const bool in_sequence = was_in_order && flow.tracker.in_order() && !meth.retransmission;
  if (in_sequence && !meth.ack_request && !whole) return;
  if (in_sequence && whole && meth.posn == 0 && !delayed_ && due_.empty() &&
      ack_delay_.OnSmallMessage(now)) {
    delayed_ = packet.base.flow;
  } else {
    ReleaseAck();
    OweAck(packet.base.flow);
  }
}

// An ack can report at most 15 CE marks. A second ack with the same FSNs would be discarded as
// stale, so the ack is built now, before more packets are recorded (§4.2.2).
void Receiver::CountMark(uint16_t id, Flow& flow) {
  ++context_.counters.ce_marks_received;
  ++context_.counters.planes[flow.from.plane].ce_marks_received;
  if (++flow.ce_count == wire::kMaxCeCount) AckNow(id);
}

// The packet's FSN and MSN cannot be read, so the NAK names the next that the flow expects.
bool Receiver::HandleUnknownOpcode(const wire::BaseHeader& base, const Route& from) {
  wire::DataPacket packet = {.base = base};
  if (base.flow < flows_.size() && flows_[base.flow] != nullptr) {
    const Flow& flow = *flows_[base.flow];
    wire::AckPacket state;
    flow.tracker.Describe(state);
    packet.meth = {.fsn = state.cumulative_fsn + 1, .tag = flow.tag, .timestamp = flow.timestamp};
  }
  packet.meth.msn = tags_.cdmsn(packet.meth.tag) + 1;
  const bool known_flow = base.flow < context_.config.receive_flows;
  Nak(packet, known_flow ? AckStatus::kInvalidRequest : AckStatus::kFlowUnsupported, from);
  return !known_flow;
}

void Receiver::Stop() {
  stopped_ = true;
  ReleaseAck();
}

void Receiver::OweAck(uint16_t id) {
  Flow& flow = *flows_[id];
  flow.ack_due = true;
  if (!std::exchange(flow.listed, true)) due_.Push(id);
}

void Receiver::AckNow(uint16_t id) {
  context_.engine.replies.Add(TakeAck(id), ReturnRoute(flows_[id]->from));
}

wire::AckPacket Receiver::TakeAck(uint16_t id) {
  Flow& flow = *flows_[id];
  flow.ack_due = false;
  if (delayed_ == id) delayed_.reset();
  wire::AckPacket ack = {.base = context_.Header(wire::Opcode::kAck, id),
                         .ce_count = std::exchange(flow.ce_count, 0),
                         .tag = flow.tag,
                         .cdmsn = tags_.cdmsn(flow.tag),
                         .active_ports = context_.engine.ports.active_set(),
                         .rate_hint_gbps = context_.engine.advisor.Hint(),
                         .echo = flow.timestamp};
  flow.tracker.Describe(ack);

  Counters& counters = context_.counters;
  ++counters.acks_sent;
  if (ack.ce_count > 0) ++counters.cnp_acks_sent;
  if (ack.status == AckStatus::kOutOfOrder) ++counters.sacks_sent;
  if (ack.status == AckStatus::kBrnr) {
    ++counters.brnr_sent;
    ack.backoff = context_.config.brnr_backoff;
  }
  return ack;
}

void Receiver::WriteAcks(Outbox& outbox) {
  for (; !due_.empty() && outbox.HasRoom(1, wire::kMaxAckBytes); due_.Pop()) {
    Flow& flow = *flows_[due_.front()];
    flow.listed = false;
    if (!flow.ack_due) continue;
    const size_t size = wire::Encode(TakeAck(due_.front()), context_.engine.framing, outbox.next());
    outbox.Commit(size, ReturnRoute(flow.from));
  }
}

void Receiver::Nak(const wire::DataPacket& packet, AckStatus status, const Route& from) {
  wire::AckPacket nak = NakOf(packet, status);
  nak.cdmsn = tags_.FailedMsn(packet);
  nak.active_ports = context_.engine.ports.active_set();
  if (status == AckStatus::kHrnr) nak.backoff = context_.config.hrnr_backoff;
  if (status == AckStatus::kFlowUnsupported) nak.rate_hint_gbps = context_.config.receive_flows;
  ++CountersOf(status, context_.counters).sent;
  context_.engine.replies.Add(nak, ReturnRoute(from));
}

void Receiver::SendRnrCancel(uint8_t tag, wire::Csn posted) {
  const wire::RnrCancelPacket cancel = {
      .base = context_.Header(wire::Opcode::kRnrCancel, 0),
      .flows_available = static_cast<uint8_t>(std::min(context_.config.receive_flows, 255U)),
      .tag = tag,
      .posted_csn = posted,
      .rate_hint_gbps = context_.engine.advisor.Hint()};
  const PortPair first =
      *std::find_if(context_.initial_pairs.begin(), context_.initial_pairs.end() - 1,
                    [&](PortPair pair) { return context_.IsProven(pair); });
  const Route from = heard() && flows_[refused_on_] != nullptr
                         ? flows_[refused_on_]->from
                         : Route{.peer = context_.peer_planes[first.remote], .plane = first.local};
  ++context_.counters.rnr_cancels_sent;
  context_.engine.replies.Add(cancel, ReturnRoute(from));
}

// If the delayed ack takes the reply's route, the two leave in one system call. Should that route
// be bad, the peer retransmits, and the ack of a retransmission is never delayed.
void Receiver::OnDataSent(Time now, Outbox& outbox) {
  ack_delay_.OnDataSent(now);
  if (!delayed_) return;
  const Route reply = outbox.datagrams().back().route;
  const Route usual = ReturnRoute(flows_[*delayed_]->from);
  if (reply.plane != usual.plane || reply.peer != usual.peer ||
      (reply.traffic_class & ~kEcnMask) != usual.traffic_class ||
      !outbox.HasRoom(1, wire::kMaxAckBytes)) {
    return ReleaseAck();
  }
  outbox.Commit(wire::Encode(TakeAck(*delayed_), context_.engine.framing, outbox.next()), reply);
}

void Receiver::ReleaseAck() {
  if (delayed_) OweAck(*delayed_);
  delayed_.reset();
}

void Receiver::HandleTimer(Time now) {
  if (now < deadline()) return;
  ack_delay_.OnExpired();
  ReleaseAck();
}

}  // namespace metaroce::transport
