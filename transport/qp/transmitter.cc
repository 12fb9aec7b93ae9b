#include "transport/qp/transmitter.h"

#include <algorithm>
#include <optional>

namespace metaroce::transport {

void Transmitter::TakeTurn(Time now, uint32_t budget, PortSet ports, Outbox& outbox) {
  cc::CongestionControl& cc = recovery_.cc();
  Paths& paths = recovery_.router().paths();
  Bitset256 eligible = paths.FlowsOn(ports);
  std::optional<Burst> burst;
  if (HasResend()) {
    const uint32_t id = recovery_.may_resend().FirstFrom(0);
    SendAgain(now, id, burst.emplace(context_, paths.RouteOf(id), outbox));
    if (!cc.windows().whole_bursts() || burst->full() || recovery_.may_resend().Test(id)) return;
    eligible = eligible & Bitset256::Below(id + 1) & ~Bitset256::Below(id);
  }
  if (!HasNewData() || budget == 0) return;
  recovery_.router().BeginSending();
  if (std::optional<cc::Turn> turn = cc.NextTurn(now, recovery_.in_flight() == 0, eligible)) {
    turn->packets = std::min(turn->packets, budget);
    if (!burst) burst.emplace(context_, paths.RouteOf(turn->flow), outbox);
    // Two bursts in a row share a system call, an ack, and the cache misses on this QP's state.
    const bool has_two = cc.windows().whole_bursts() && turn->packets / 2 >= turn->full_packets;
    if (has_two && burst->Double()) turn->full_packets *= 2;
    SendNew(now, *turn, *burst);
  }
  if (HasPacket() && !cc.ready().any()) recovery_.OnWindowLimited(now);
}

void Transmitter::SendNew(Time now, const cc::Turn& turn, Burst& burst) {
  const cc::CongestionControl& cc = recovery_.cc();
  SendTracker& tracker = recovery_.TrackerOf(turn.flow);
  const bool was_idle = tracker.in_flight() == 0;
  const uint32_t fwnd = cc.windows().fwnd(turn.flow);
  const bool small_window = !cc.in_fast_start() && fwnd < context_.config.small_window;
  const uint32_t mtu = context_.config.mtu;
  const uint64_t most_payload = uint64_t{turn.full_packets} * mtu;
  wire::DataPacket packet = NewPacket(now, turn.flow, tracker.una());
  const uint32_t resent = burst.packets();
  const uint32_t end = resent + turn.packets;
  uint32_t small_burst = 0;
  for (bool last = false; !last;) {
    const PacketId id = tags_.TakePacket(!recovery_.blocked_on_hrnr());
    if (!tags_.Describe(id, packet)) {
      burst.RequestAck();  // The previous packet is now the last (§4.2.1).
      recovery_.DropUnwanted();
      break;
    }
    packet.meth.fsn = tracker.Add(id, now);
    last = burst.packets() + 1 == end || !HasPacket() || burst.FullAfter(packet) ||
           burst.payload_bytes() + packet.payload.size() >= most_payload;
    const bool first_on_flow = cc.in_fast_start() && fwnd + burst.packets() == 0;
    packet.meth.ack_request = last || small_window || first_on_flow || packet.payload.size() != mtu;
    if (!burst.Add(packet) && !AddWithoutPayload(id, packet, burst)) break;
    if (last) break;
    // How many more packets like this one the turn allows.
    const uint64_t size = std::max<uint64_t>(packet.payload.size(), 1);
    const auto most = std::min<uint64_t>(end - burst.packets(),
                                         (most_payload - burst.payload_bytes() + size - 1) / size);
    if (wire::MessageRun::MayLead(packet)) {
      const uint32_t run = burst.AddRun(tags_, id, packet, most);
      tracker.AddRun(run);
      if (run > 0 && size < mtu) small_burst = Burst::Capacity(context_, size);
      last = burst.packets() == end || !HasPacket() || burst.full() ||
             burst.payload_bytes() >= most_payload;
      if (last && !packet.meth.ack_request) burst.RequestAck();
    } else if (size == mtu && !packet.long_padding) {
      last = SendTrain(id, packet, std::min<uint64_t>(most, burst.room()), small_window, tracker,
                       burst);
    }
  }
  tags_.EndTurn();
  if (burst.packets() > 1) recovery_.cc().SetSmallBurst(small_burst);
  if (burst.fragmented()) [[unlikely]]
    Fragmenter::AfterBurst(context_, now, burst.route());
  recovery_.OnBurstSent(now, turn.flow, burst.packets() - resent, was_idle,
                        /*ack_may_wait=*/packet.meth.posn == 0);
}

// Returns whether that has ended the burst. With `all_ask`, each packet requests an ack.
bool Transmitter::SendTrain(const PacketId& id, wire::DataPacket& leader, uint32_t most,
                            bool all_ask, SendTracker& tracker, Burst& burst) {
  const uint32_t train = tags_.TakeTrain(id, most);
  if (train == 0) return false;
  const bool last = train == most || !HasPacket();
  const uint32_t added = burst.AddTrain(leader, train, all_ask ? 0 : train - (last ? 1 : 0));
  tracker.AddTrain(added);
  leader.meth.posn += added;
  // The rest could not be read. Each is tried again by itself, which then reports the failure.
  for (uint32_t i = train; i > added; --i) tags_.Requeue(id.After(i));
  return last && added == train;
}

void Transmitter::SendAgain(Time now, uint32_t id, Burst& burst) {
  SendTracker& tracker = recovery_.TrackerOf(id);
  wire::DataPacket packet = NewPacket(now, id, tracker.una());
  packet.meth.ack_request = packet.meth.retransmission = true;
  cc::CongestionControl& cc = recovery_.cc();
  const uint64_t most_payload = uint64_t{cc.windows().burst()} * context_.config.mtu;
  while (!burst.full() && burst.payload_bytes() < most_payload) {
    const std::optional<Resend> resend = tracker.TakeResend(now);
    if (!resend) break;
    if (!tags_.Describe(resend->packet, packet)) {
      recovery_.DropUnwanted();
      break;
    }
    packet.meth.fsn = resend->fsn;
    packet.meth.timeout = resend->cause == ResendCause::kTimeout;
    recovery_.OnResend(now, id, *resend);
    ++context_.counters.planes[burst.route().plane].retransmissions;
    if (burst.packets() == 0) context_.fragmenter.OnResend(context_, now, packet, burst.route());
    if (!burst.Add(packet) && !AddWithoutPayload(resend->packet, packet, burst)) break;
  }
  if (burst.fragmented()) Fragmenter::AfterBurst(context_, now, burst.route());
  cc.OnResent(now, burst.packets());
  recovery_.OnBurstResent(now, id, burst.packets());
}

// For a packet whose memory can no longer be read. A response is sent empty. A request fails, and
// then this returns false.
bool Transmitter::AddWithoutPayload(const PacketId& id, wire::DataPacket& packet, Burst& burst) {
  tags_.OnUnreadable(id);
  packet.meth.ack_request = true;
  if (tags_.Describe(id, packet)) return burst.Add(packet);
  burst.RequestAck();
  recovery_.DropUnwanted();
  return false;
}

wire::DataPacket Transmitter::NewPacket(Time now, uint32_t id, wire::Fsn una) const {
  return {.base = context_.Header(wire::Opcode::kSend, id),
          .meth = {.una = una,
                   .rate_hint_gbps = recovery_.cc().DesiredGbps(tags_.unsent_packets()),
                   .timestamp = wire::Timestamp(now)}};
}

}  // namespace metaroce::transport
