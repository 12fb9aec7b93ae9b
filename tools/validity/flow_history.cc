#include "tools/validity/flow_history.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_format.h"

namespace metaroce::validity {
namespace {

// A capture's clock and a sender's may each be this coarse.
constexpr Duration kClockTick = std::chrono::microseconds(2);

Binding BindingOf(Time time, const wire::DataPacket& packet) {
  uint64_t digest = 0;
  for (const uint64_t field :
       {packet.reth.address, uint64_t{packet.reth.key}, uint64_t{packet.reth.length},
        uint64_t{packet.immediate}, uint64_t{packet.invalidate_key}, packet.atomic.address,
        uint64_t{packet.atomic.key}, packet.atomic.swap_or_add, packet.atomic.compare,
        packet.original_data}) {
    digest = (digest ^ field) * 0x9e3779b97f4a7c15;
  }
  return {.opcode = packet.base.opcode,
          .tag = packet.meth.tag,
          .posn = packet.meth.posn,
          .msn = packet.meth.msn,
          .payload_bytes = static_cast<uint32_t>(packet.payload.size()),
          .other_headers = digest,
          .sent_at = time,
          .timestamp = packet.meth.timestamp,
          .seen = true,
          .original_seen = !packet.meth.retransmission};
}

bool SamePacket(const Binding& first, const Binding& again) {
  // A read whose region has gone is answered with empty packets from then on.
  const bool emptied = again.opcode == wire::Opcode::kReadResponse && again.payload_bytes == 0;
  return first.opcode == again.opcode && first.tag == again.tag && first.msn == again.msn &&
         first.posn == again.posn && first.other_headers == again.other_headers &&
         (first.payload_bytes == again.payload_bytes || emptied);
}

Violation Against(Rule rule, const Binding& sent) {
  return {rule, absl::StrFormat("that FSN was opcode %#x, tag %d, MSN %d, POSN %d, %d bytes",
                                static_cast<int>(sent.opcode), sent.tag, sent.msn.value(),
                                sent.posn, sent.payload_bytes)};
}

}  // namespace

bool FlowHistory::IsOutdatedBy(const wire::DataPacket& packet) const {
  if (bindings_.empty()) return false;
  const wire::Meth& meth = packet.meth;
  // A sender's UNA never goes back, but a packet may come late.
  if (meth.una < una_) {
    const wire::Timestamp latest = timestamps_[timestamps_.size() - 1].timestamp;
    const bool later = static_cast<int32_t>(meth.timestamp.value() - latest.value()) > 0;
    return later || context_.IsStale(last_data_) || una_.Since(meth.una) > kDepth;
  }
  // The connection before may have ended with UNA still at zero.
  if (meth.una != wire::Fsn(0) || meth.retransmission || !context_.IsStale(last_data_))
    return false;
  const uint32_t back = next_.Since(meth.fsn);
  if (back == 0 || back > bindings_.size()) return false;
  return (cumulative_ && *cumulative_ >= meth.fsn) ||
         !SamePacket(bindings_[bindings_.size() - back], BindingOf(context_.now, packet));
}

// Whatever the network reorders, an ack was sent after the packet whose timestamp it echoes.
bool FlowHistory::Follows(const wire::AckPacket& ack, uint64_t position) const {
  if (context_.options.ordered) return true;
  for (size_t i = 0; i < timestamps_.size(); ++i) {
    if (timestamps_[i].timestamp == ack.echo) return timestamps_[i].position > position;
  }
  return false;
}

Binding* FlowHistory::Slot(wire::Fsn fsn) {
  const uint32_t back = next_.Since(fsn);
  return back == 0 || back > bindings_.size() ? nullptr : &bindings_[bindings_.size() - back];
}

Binding* FlowHistory::Find(wire::Fsn fsn) {
  Binding* const binding = Slot(fsn);
  return binding != nullptr && binding->seen ? binding : nullptr;
}

void FlowHistory::Append(const Binding& binding) {
  if (bindings_.size() == kDepth) {
    bindings_.Pop();
    if (next_ == wire::Fsn(0)) ++context_.totals.fsn_wraps;
  } else {
    ++context_.records;
  }
  bindings_.Push(binding);
  ++next_;
}

void FlowHistory::AddTimestamp(wire::Timestamp timestamp) {
  if (!timestamps_.empty()) {
    const wire::Timestamp latest = timestamps_[timestamps_.size() - 1].timestamp;
    if (timestamp == latest) return;
    if (timestamp.value() < latest.value()) ++context_.totals.timestamp_wraps;
  }
  if (timestamps_.size() == kDepth) {
    timestamps_.Pop();
  } else {
    ++context_.records;
  }
  timestamps_.Push({timestamp, context_.totals.packets});
}

bool FlowHistory::MayHaveSent(wire::Timestamp timestamp) const {
  if (!context_.options.complete) return true;
  for (size_t i = timestamps_.size(); i-- > 0;) {
    if (timestamps_[i].timestamp == timestamp) return true;
  }
  return timestamps_.size() == kDepth &&
         static_cast<int32_t>(timestamp.value() - timestamps_.front().timestamp.value()) < 0;
}

Finding FlowHistory::OnData(const wire::DataPacket& packet, bool after_hrnr) {
  const wire::Meth& meth = packet.meth;
  last_data_ = context_.now;
  AddTimestamp(meth.timestamp);
  una_ = bindings_.empty() ? meth.una : std::max(una_, meth.una);
  const Binding binding = BindingOf(context_.now, packet);
  Finding found =
      WasSent(meth.fsn) ? OnRepeat(binding, meth, after_hrnr) : OnFirst(binding, meth, after_hrnr);
  if (meth.timeout && !meth.retransmission && !after_hrnr) {
    return Violation{Rule::kTimeoutImpliesRetransmission};
  }
  return found;
}

Finding FlowHistory::OnFirst(const Binding& binding, const wire::Meth& meth, bool after_hrnr) {
  const wire::Fsn expected = next_;
  const uint32_t gap = bindings_.empty() ? 0 : std::min<uint32_t>(meth.fsn.Since(next_), kDepth);
  next_ = meth.fsn - gap;
  while (next_ != meth.fsn) Append({});
  Append(binding);
  // Its original was lost before the capture, or went on another plane.
  if (meth.retransmission) ++context_.totals.retransmissions;

  if (!context_.options.complete) return std::nullopt;
  if (meth.fsn != expected) {
    return Violation{Rule::kFsnSequence, absl::StrFormat("FSN %d was next", expected.value())};
  }
  if (meth.retransmission && !after_hrnr) return Violation{Rule::kRetransmissionBit};
  return std::nullopt;
}

// The original of an FSN comes behind later ones, or behind its own retransmission.
Finding FlowHistory::OnOvertaken(const Binding& binding, wire::Fsn fsn) {
  ++context_.totals.overtaken;
  Binding* const slot = Slot(fsn);
  if (slot == nullptr) return std::nullopt;
  if (!slot->seen) *slot = binding;
  slot->original_seen = true;
  return SamePacket(binding, *slot) ? Finding() : Against(Rule::kFsnBinding, *slot);
}

Finding FlowHistory::OnRepeat(const Binding& binding, const wire::Meth& meth, bool after_hrnr) {
  Binding* const sent = Find(meth.fsn);
  if (!context_.options.ordered && !meth.retransmission &&
      (sent == nullptr || !sent->original_seen)) {
    return OnOvertaken(binding, meth.fsn);
  }
  ++context_.totals.retransmissions;
  if (sent != nullptr && !SamePacket(*sent, binding)) return Against(Rule::kFsnBinding, *sent);
  // A capture without the flow's acks would not show an HRNR either.
  if (!meth.retransmission && !after_hrnr && (context_.options.ordered || cumulative_)) {
    return Violation{Rule::kRetransmissionBit};
  }
  if (sent == nullptr) return std::nullopt;
  if (binding.timestamp == sent->timestamp && binding.sent_at - sent->sent_at > kClockTick) {
    return Violation{Rule::kRetransmissionTime};
  }
  sent->payload_bytes = binding.payload_bytes;
  sent->sent_at = binding.sent_at;
  sent->timestamp = binding.timestamp;
  return std::nullopt;
}

Finding FlowHistory::OnAck(const wire::AckPacket& ack, OnOutcome on_outcome) {
  if (Finding found = ack.describes_flow() ? OnSequenceFields(ack, on_outcome) : OnNak(ack))
    return found;
  return MayHaveSent(ack.echo) ? Finding() : Violation{Rule::kEchoTimestamp};
}

Finding FlowHistory::OnNak(const wire::AckPacket& nak) {
  // It may answer a packet that the capture lacks, whose FSN an earlier one had too.
  if (!Follows(nak, 0)) return std::nullopt;
  if (const Binding* sent = Find(nak.cumulative_fsn)) {
    // Our implementation uses the top byte of a QP number. Its NAK may name a later message, which
    // was waiting for this packet.
    const bool ours = nak.base.source_qp >> 24 != 0 && nak.base.destination_qp >> 24 != 0;
    const bool may_be_later = ours && (nak.status == wire::AckStatus::kAddressInvalid ||
                                       nak.status == wire::AckStatus::kOperationalError);
    const bool named = nak.cdmsn == sent->msn ||
                       (may_be_later && nak.cdmsn > sent->msn && !IsResponse(sent->opcode));
    return sent->tag == nak.tag && named ? Finding() : Against(Rule::kNakFields, *sent);
  }
  const bool forgotten = bindings_.size() == kDepth && WasSent(nak.cumulative_fsn);
  return forgotten || !context_.options.complete ? Finding() : Violation{Rule::kNakFields};
}

Finding FlowHistory::OnSequenceFields(const wire::AckPacket& ack, OnOutcome on_outcome) {
  const wire::Fsn first = ack.cumulative_fsn + 1;
  if (context_.options.complete &&
      (ack.max_fsn >= next_ || ack.refused.FirstFrom(next_.Since(first)) != Bitset256::kSize)) {
    return Violation{Rule::kAckOfSent, absl::StrFormat("FSN %d is next", next_.value())};
  }
  const wire::Fsn before = cumulative_.value_or(std::min(una_, first) - 1);
  if (ack.cumulative_fsn < before) {
    if (!Follows(ack, cumulative_position_)) {
      ++context_.totals.overtaken;
      return std::nullopt;
    }
    return Violation{Rule::kCumulativeFsn, absl::StrFormat("it was %d", before.value())};
  }
  if (cumulative_ != ack.cumulative_fsn) cumulative_position_ = context_.totals.packets;
  cumulative_ = ack.cumulative_fsn;

  // The sender has given up the FSNs before UNA, and the receiver may skip them (§4.9).
  for (wire::Fsn fsn = std::max(before + 1, una_); fsn < first; ++fsn) {
    const Binding* sent = Find(fsn);
    if (sent == nullptr) continue;
    if (sent->refused && context_.options.complete) return Against(Rule::kRefusalStands, *sent);
    on_outcome(*sent);
  }
  if (ack.status == wire::AckStatus::kInOrder) return std::nullopt;

  Finding found;
  ack.delivered.ForEach([&](size_t bit) {
    const Binding* sent = Find(first + bit);
    if (sent != nullptr && sent->refused) found = Against(Rule::kRefusalStands, *sent);
  });
  ack.refused.ForEach([&](size_t bit) {
    Binding* const sent = Find(first + bit);
    if (sent != nullptr && !std::exchange(sent->refused, true)) on_outcome(*sent);
  });
  return found;
}

}  // namespace metaroce::validity
