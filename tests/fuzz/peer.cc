#include "tests/fuzz/peer.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "tests/fuzz/distort.h"
#include "tests/fuzz/seal.h"
#include "tests/support/psp_network.h"
#include "transport/wire/hello.h"

namespace metaroce::fuzz {
namespace {

using wire::AckStatus;
using wire::Opcode;

constexpr size_t kDistortOneIn = 16;
constexpr size_t kRecent = 32;

// Picks one of the last few. An input of zero picks the very last.
template <typename T>
const T& PickRecent(Input& in, const std::vector<T>& all) {
  return all[all.size() - 1 - in.Below(std::min(all.size(), kRecent))];
}

template <typename T>
T TakeOne(Input& in, std::vector<T>& all) {
  const auto chosen = all.begin() + (in.OneIn(4) ? in.Below(std::min(all.size(), kRecent)) : 0);
  const T taken = *chosen;
  all.erase(chosen);
  return taken;
}

bool IsRead(Opcode opcode) {
  return opcode == Opcode::kReadRequest || opcode == Opcode::kReadRequestImmediatePresent;
}

bool IsAtomic(Opcode opcode) { return wire::LayoutOf(opcode).Has(wire::kAtomicEth); }

bool IsSend(Opcode opcode) {
  return opcode == Opcode::kSend || opcode == Opcode::kSendLast ||
         opcode == Opcode::kSendImmediatePresent || opcode == Opcode::kSendInvalidate;
}

// The opcode of the packets that come before a message's last.
Opcode Before(Opcode last) {
  if (IsSend(last)) return Opcode::kSend;
  return last == Opcode::kWriteImmediatePresent ? Opcode::kWriteImmediate : last;
}

}  // namespace

Peer::Peer(Input& in, SimNetwork& network, const Arena& arena, bool keyed)
    : in_(in), network_(network), arena_(arena), provider_(network.AddHost()), framing_{!keyed} {
  if (keyed) provider_ = WithPsp(std::move(provider_), test::KeysNamed("a")).value();
}

Address Peer::Meet(const Address& engine) {
  engine_ = engine;
  Address ours = {.provider = engine.provider,
                  .planes = provider_->info().planes,
                  .qp_number = ++qp_number_,
                  .mtu = engine.mtu,
                  .first_msn = in_.Pick<uint16_t>({0, 0xfffe, 0x7ffe}),
                  .first_csn = in_.Pick<uint16_t>({0, 0xfffe, 0x7ffe}),
                  .receive_capacity = in_.Pick<uint32_t>({0, 0, 1, 8}),
                  .max_responses = in_.Pick<uint16_t>({0, 1, 4}),
                  .declares_padding = !in_.OneIn(2),
                  .psp_key_ids = engine.psp_key_ids};
  wire_number_ = ours.wire_number = in_.OneIn(2) ? ours.qp_number | 1 << 24 : 0;
  ours.max_payload = in_.OneIn(4) ? 0 : engine.max_payload;
  mtu_ = wire_number_ != 0 && ours.max_payload != 0 ? ours.max_payload : ours.mtu;
  if (in_.OneIn(4)) ours.planes.resize(1 + in_.Below(ours.planes.size()));
  for (const uint8_t tag : kTags) {
    tags_[tag] = {wire::Msn(ours.first_msn), wire::Csn(ours.first_csn),
                  wire::Msn(engine.first_msn) - 1};
  }
  congested_ = in_.OneIn(8);
  next_fsn_ = {};
  furthest_.clear();
  held_.clear();
  unanswered_.clear();
  return ours;
}

void Peer::Listen() {
  while (true) {
    const std::span<const Datagram> burst = provider_->Receive(network_.now());
    if (burst.empty()) return;
    for (const Datagram& datagram : burst) {
      const wire::Pdu pdu(datagram.bytes, framing_);
      FUZZ_CHECK(pdu.validity() == wire::Validity::kValid);
      FUZZ_CHECK(pdu.layout().headers != 0 && datagram.bytes.size() % 4 == 0);
      if (pdu.layout().Has(wire::kMeth)) {
        Note(pdu.AsData(), datagram.route.plane);
      } else if (pdu.layout().Has(wire::kControl)) {
        if (const auto whole = reassembly_.Add(pdu.AsControl(), /*marked=*/false)) {
          const wire::Pdu joined(whole->pdu, framing_);
          FUZZ_CHECK(joined.validity() == wire::Validity::kValid);
          Note(joined.AsData(), datagram.route.plane);
        }
        if (const auto hello = wire::DecodeHello(pdu.AsControl())) challenge_ = hello->challenge;
        if (pdu.AsControl().control.type != wire::ControlType::kEchoRequest) continue;
        last_echo_ = pdu.AsControl();
        FUZZ_CHECK(datagram.bytes.size() <= engine_.max_payload + wire::kMaxOverheadBytes);
        last_echo_.payload = Payload(last_echo_.payload.size());
        last_echo_plane_ = datagram.route.plane;
      }
    }
  }
}

void Peer::Note(const wire::DataPacket& packet, uint8_t plane) {
  const wire::Meth& meth = packet.meth;
  FUZZ_CHECK(packet.payload.size() <= engine_.max_payload);
  FUZZ_CHECK(meth.una <= meth.fsn && tags_.contains(meth.tag));
  Heard& heard = heard_.emplace_back(Heard{packet, plane});
  heard.packet.payload = {};
  if (packet.base.source_qp != Header(packet.base.opcode).destination_qp) return;

  Heard& furthest = furthest_.try_emplace(packet.base.flow, heard).first->second;
  if (meth.fsn >= furthest.packet.meth.fsn) furthest = heard;
  const Opcode opcode = packet.base.opcode;
  if (meth.retransmission || opcode == Opcode::kReadResponse || opcode == Opcode::kAtomicAck)
    return;
  tags_[meth.tag].last_heard = std::max(tags_[meth.tag].last_heard, meth.msn);
  if (IsRead(opcode) || IsAtomic(opcode)) unanswered_.push_back(heard.packet);
}

void Peer::SendMessage() {
  const auto last =
      in_.Pick({Opcode::kWrite, Opcode::kWrite, Opcode::kWriteImmediatePresent, Opcode::kSendLast,
                Opcode::kSendLast, Opcode::kSend, Opcode::kSendImmediatePresent,
                Opcode::kSendInvalidate, Opcode::kReadRequest, Opcode::kReadRequest,
                Opcode::kReadRequestImmediatePresent, Opcode::kFetchAdd, Opcode::kCompareSwap});
  const bool immediate = wire::LayoutOf(last).Has(wire::kImmediate);
  const uint32_t mtu = mtu_;
  uint32_t length = in_.Pick<uint32_t>(
      {8, 1, 0, 3, mtu - 1, mtu, mtu + 1, 2 * mtu, 3 * mtu + 5, Arena::kRegionBytes});
  if (IsAtomic(last) || (last == Opcode::kWrite && length == 0)) length = sizeof(uint64_t);

  wire::DataPacket packet = {.base = Header(Before(last)), .meth = {.tag = PickTag()}};
  TagState& tag = tags_[packet.meth.tag];
  packet.meth.msn = std::exchange(tag.next_msn, tag.next_msn + 1);
  packet.meth.csn = tag.next_csn;
  packet.meth.rate_hint_gbps = PickRate();
  if (IsSend(last) || immediate) ++tag.next_csn;

  const Arena::Kind usual = IsAtomic(last) ? Arena::kAtomic
                            : IsRead(last) ? Arena::kReadable
                            : IsSend(last) ? Arena::kOpen
                                           : Arena::kWritable;
  packet.reth = PickTarget(usual, length);
  packet.invalidate_key = packet.reth.key;
  packet.immediate = packet.meth.msn.value();
  packet.atomic = {packet.reth.address, packet.reth.key, 1, 0};
  SendPackets(packet, last, IsRead(last) || IsAtomic(last) ? 0 : length);
}

void Peer::SendResponse() {
  if (unanswered_.empty()) return;
  const wire::DataPacket request = TakeOne(in_, unanswered_);
  const bool read = IsRead(request.base.opcode);
  const Opcode opcode = read ? Opcode::kReadResponse : Opcode::kAtomicAck;
  SendPackets({.base = Header(opcode),
               .meth = {.tag = request.meth.tag, .msn = request.meth.msn},
               .original_data = 7},
              opcode, read ? request.reth.length : 0);
}

void Peer::SendPackets(wire::DataPacket packet, Opcode last, uint32_t length) {
  for (uint32_t offset = 0; offset == 0 || offset < length; offset += mtu_) {
    if (offset + mtu_ >= length) packet.base.opcode = last;
    packet.payload = Payload(std::min(mtu_, length - offset));
    packet.base.flow = congested_ ? 0 : in_.Below(next_fsn_.size());
    wire::Fsn& next = next_fsn_[packet.base.flow];
    packet.meth.fsn = std::exchange(next, next + 1);
    packet.meth.posn = offset / mtu_;
    packet.meth.ack_request = !congested_ && !in_.OneIn(4);
    packet.meth.timestamp = wire::Timestamp(network_.now());
    // A UNA that has caught up says that the holes before it will never be filled.
    packet.meth.una = in_.OneIn(8) ? packet.meth.fsn : wire::Fsn();
    if (!congested_ && in_.OneIn(8)) {
      held_.push_back(packet);
    } else {
      Send(sent_.emplace_back(packet), packet.base.flow);
    }
  }
}

void Peer::SendLate() {
  if (held_.empty() && sent_.empty()) return;
  const bool repeat = held_.empty() || (!sent_.empty() && in_.OneIn(4));
  wire::DataPacket packet = repeat ? PickRecent(in_, sent_) : TakeOne(in_, held_);
  packet.meth.retransmission = in_.OneIn(2);
  packet.meth.timeout = in_.OneIn(4);
  // What a BRNR refused comes again under a new FSN (§4.10).
  if (repeat && in_.OneIn(2)) {
    wire::Fsn& next = next_fsn_[packet.base.flow];
    packet.meth.una = packet.meth.fsn = std::exchange(next, next + 1);
  }
  Send(sent_.emplace_back(packet), packet.base.flow);
}

wire::AckPacket Peer::AckOf(const wire::DataPacket& packet) {
  return {.base = Header(Opcode::kAck, packet.base.flow),
          .ce_count = in_.Pick<uint8_t>({0, 0, 0, 0, 1, 15}),
          .tag = packet.meth.tag,
          .cumulative_fsn = packet.meth.fsn,
          .max_fsn = packet.meth.fsn,
          .cdmsn = tags_[packet.meth.tag].last_heard - in_.Pick({0, 0, 0, 1, 2}),
          .active_ports = PickPorts(),
          .rate_hint_gbps = PickRate(),
          .echo = packet.meth.timestamp};
}

// Leaves the last few FSNs each delivered, refused or missing.
void Peer::MakeSelective(wire::AckPacket& ack) {
  const uint32_t count = 1 + in_.Below(std::min(8U, ack.max_fsn.value() + 1U));
  ack.cumulative_fsn = ack.max_fsn - count;
  for (uint32_t bit = 0; bit < count; ++bit) {
    const uint32_t fate = in_.Below(3);
    if (fate == 0 && ack.status == AckStatus::kBrnr) {
      ack.refused.Set(bit);
    } else if (bit > 0 && (fate != 2 || bit + 1 == count)) {
      ack.delivered.Set(bit);
    }
  }
}

void Peer::SendAck() {
  if (heard_.empty()) return;
  const Heard& heard = PickRecent(in_, heard_);
  wire::AckPacket ack = AckOf(heard.packet);
  ack.status = in_.OneIn(6)
                   ? in_.Pick({AckStatus::kFlowUnsupported, AckStatus::kInvalidRequest,
                               AckStatus::kAddressInvalid, AckStatus::kOperationalError})
                   : in_.Pick({AckStatus::kInOrder, AckStatus::kOutOfOrder, AckStatus::kOutOfOrder,
                               AckStatus::kBrnr, AckStatus::kBrnr, AckStatus::kHrnr});
  ack.backoff = std::chrono::microseconds(in_.Pick({10, 0, 1000, 200'000}));
  if (!ack.describes_flow()) {
    ack.cdmsn = heard.packet.meth.msn;
    ack.rate_hint_gbps = in_.Below(4);
  } else if (ack.status != AckStatus::kInOrder) {
    MakeSelective(ack);
    ack.cdmsn = std::min(ack.cdmsn, heard.packet.meth.msn - 1);
  }
  Send(ack, heard.plane);
}

void Peer::SendAcks() {
  for (const auto& [flow, heard] : std::exchange(furthest_, {}))
    Send(AckOf(heard.packet), heard.plane);
}

void Peer::SendRnrCancel() {
  const wire::Meth meth = heard_.empty() ? wire::Meth() : PickRecent(in_, heard_).packet.meth;
  Send(wire::RnrCancelPacket{Header(Opcode::kRnrCancel), 255, meth.tag, meth.csn + in_.Below(4),
                             PickRate()},
       0);
}

void Peer::SendEcho() {
  wire::ControlPacket packet = last_echo_;
  packet.base = Header(Opcode::kUnreliableControl, packet.base.flow);
  packet.control.type = wire::ControlType::kEchoResponse;
  packet.echo.active_ports = PickPorts();
  if (in_.OneIn(4))
    packet.echo.error = in_.Pick({wire::EchoError::kUnknownTag, wire::EchoError::kUnknownQp});
  if (in_.OneIn(2)) {
    packet.control.type = wire::ControlType::kEchoRequest;
    packet.echo.tag = PickTag();
    packet.payload = Payload(in_.Below(kMaxPayloadBytes));
  }
  Send(packet, last_echo_plane_);
}

void Peer::SendHello() {
  wire::Hello hello = {
      .connected = !in_.OneIn(8),
      .gone = in_.OneIn(8),
      .wants_answer = in_.OneIn(2),
      .marks_solicited = in_.OneIn(2),
      .device = in_.Below(2),
      .response = in_.OneIn(8) ? 0 : challenge_,
      .wire_number = in_.OneIn(8) ? wire_number_ + 1 : wire_number_,
      .peer_wire_number = in_.OneIn(4) ? 0 : engine_.wire_number,
      .expected_msn = engine_.first_msn,
      .expected_csn = in_.OneIn(8) ? uint16_t{0} : engine_.first_csn,
      .mtu = static_cast<uint16_t>(in_.OneIn(4) ? in_.Below(9000) & ~255U : engine_.mtu),
      .max_responses = static_cast<uint16_t>(in_.Below(4)),
      .receive_capacity = static_cast<uint32_t>(in_.Below(40)),
      .max_payload = static_cast<uint16_t>(in_.OneIn(4) ? in_.Below(600) : mtu_)};
  for (const Endpoint& plane : provider_->info().planes) hello.hosts.push_back(plane.host);
  if (in_.OneIn(4)) hello.hosts.resize(in_.Below(20), hello.hosts.back());
  if (in_.OneIn(4)) std::reverse(hello.hosts.begin(), hello.hosts.end());
  const std::vector<std::byte> data = wire::EncodeHello(hello);
  const wire::BaseHeader by_number = {Opcode::kUnreliableControl, 0, engine_.qp_number, qp_number_};
  Send(wire::ControlPacket{.base = in_.OneIn(8) ? Header(by_number.opcode) : by_number,
                           .control = {wire::ControlType::kHello},
                           .payload = data},
       0);
}

void Peer::SendRaw() {
  std::vector<std::byte> bytes;
  if (!in_.OneIn(4)) {
    const auto opcode = static_cast<Opcode>(0xc0 + in_.Below(32));
    bytes.resize(wire::kMaxAckBytes);
    wire::Encode(wire::RnrCancelPacket{Header(opcode)}, {}, bytes.data());
    bytes.resize(wire::kBaseHeaderBytes);
  }
  const std::span<const std::byte> rest = in_.Bytes(in_.Below(96));
  bytes.insert(bytes.end(), rest.begin(), rest.end());
  SendBytes(in_.OneIn(8) ? bytes : Sealed(bytes), 0);
}

wire::BaseHeader Peer::Header(Opcode opcode, uint16_t flow) const {
  if (wire_number_ != 0) return {opcode, flow, engine_.wire_number, wire_number_};
  return {opcode, flow, engine_.qp_number, qp_number_};
}

uint8_t Peer::PickTag() { return in_.OneIn(2) ? kTags[in_.Below(kTags.size())] : 0; }

// It mostly stays as it is, so that debouncing can run out.
uint16_t Peer::PickPorts() {
  if (in_.OneIn(8)) active_ports_ = in_.Below(32);
  return active_ports_;
}

uint16_t Peer::PickRate() { return in_.Pick<uint16_t>({0, 0, 1, 1, 100, UINT16_MAX}); }

wire::Reth Peer::PickTarget(Arena::Kind usual, uint32_t length) {
  const auto kind =
      static_cast<Arena::Kind>(in_.OneIn(8) ? in_.Below(Arena::kKinds) : uint32_t{usual});
  const uint64_t last = (Arena::kRegionBytes - length) / 8 * 8;
  const uint64_t offset = in_.OneIn(32) ? last + 8 : in_.Pick<uint64_t>({0, 8, 512, last});
  return {arena_.remote(kind).address + offset, arena_.remote(kind).key, length};
}

template <typename Packet>
void Peer::Send(Packet packet, uint8_t plane) {
  while (in_.OneIn(kDistortOneIn)) Distort(in_, packet);
  std::array<std::byte, kMaxPayloadBytes + wire::kMaxAckBytes> room;
  const size_t size = wire::Encode(packet, {.has_mcrc = false}, room.data());
  std::vector<std::byte> bytes(room.begin(), room.begin() + size);
  // What no encoder would make: false padding, reserved bits, or an early end.
  if (in_.OneIn(4 * kDistortOneIn)) {
    const size_t where = in_.Below(std::min<size_t>(size, wire::kMaxAckBytes));
    bytes[where] ^= in_.Any<std::byte>();
    if (in_.OneIn(2)) bytes.resize(where);
  }
  if (framing_.has_mcrc) bytes = Sealed(std::move(bytes));
  if (!in_.OneIn(16)) return SendBytes(std::move(bytes), plane);
  const uint32_t number = in_.Below(4);
  const uint32_t count = 1 + in_.Below(4);
  for (uint32_t index = 0; index < count; ++index) {
    wire::ControlPacket fragment = wire::FragmentOf(bytes, packet.base, number, index, count);
    if (in_.OneIn(kDistortOneIn)) fragment.control.response_id ^= 1U << in_.Below(16);
    SendBytes({room.begin(), room.begin() + wire::Encode(fragment, framing_, room.data())}, plane);
  }
}

void Peer::SendBytes(std::vector<std::byte> bytes, uint8_t plane) {
  plane %= engine_.planes.size();
  const uint8_t ecn = congested_ || in_.OneIn(8) ? kEcnCongested : kEcnCapable;
  const Datagram datagram = {bytes, {engine_.planes[plane], 9, plane, ecn}};
  provider_->Send(network_.now(), {&datagram, 1});
}

}  // namespace metaroce::fuzz
