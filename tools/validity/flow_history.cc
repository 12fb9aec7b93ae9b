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
          .seen = true};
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

Binding* FlowHistory::Find(wire::Fsn fsn) {
  const uint32_t back = next_.Since(fsn);
  if (back == 0 || back > bindings_.size()) return nullptr;
  Binding& binding = bindings_[bindings_.size() - back];
  return binding.seen ? &binding : nullptr;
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
    const wire::Timestamp latest = timestamps_[timestamps_.size() - 1];
    if (timestamp == latest) return;
    if (timestamp.value() < latest.value()) ++context_.totals.timestamp_wraps;
  }
  if (timestamps_.size() == kDepth) {
    timestamps_.Pop();
  } else {
    ++context_.records;
  }
  timestamps_.Push(timestamp);
}

bool FlowHistory::MayHaveSent(wire::Timestamp timestamp) const {
  if (!context_.options.complete) return true;
  for (size_t i = timestamps_.size(); i-- > 0;) {
    if (timestamps_[i] == timestamp) return true;
  }
  return timestamps_.size() == kDepth &&
         static_cast<int32_t>(timestamp.value() - timestamps_.front().value()) < 0;
}

Finding FlowHistory::OnData(Time time, const wire::DataPacket& packet, bool after_hrnr) {
  const wire::Meth& meth = packet.meth;
  AddTimestamp(meth.timestamp);
  una_ = bindings_.empty() ? meth.una : std::max(una_, meth.una);
  const Binding binding = BindingOf(time, packet);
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

  if (!context_.options.complete) return std::nullopt;
  if (meth.fsn != expected) {
    return Violation{Rule::kFsnSequence, absl::StrFormat("FSN %d was next", expected.value())};
  }
  if (meth.retransmission && !after_hrnr) return Violation{Rule::kRetransmissionBit};
  return std::nullopt;
}

Finding FlowHistory::OnRepeat(const Binding& binding, const wire::Meth& meth, bool after_hrnr) {
  ++context_.totals.retransmissions;
  Binding* const sent = Find(meth.fsn);
  if (sent != nullptr && !SamePacket(*sent, binding)) return Against(Rule::kFsnBinding, *sent);
  if (!meth.retransmission && !after_hrnr) return Violation{Rule::kRetransmissionBit};
  if (sent == nullptr) return std::nullopt;
  if (binding.timestamp == sent->timestamp && binding.sent_at - sent->sent_at > kClockTick) {
    return Violation{Rule::kRetransmissionTime};
  }
  sent->payload_bytes = binding.payload_bytes;
  sent->sent_at = binding.sent_at;
  sent->timestamp = binding.timestamp;
  return std::nullopt;
}

Finding FlowHistory::OnAck(const wire::AckPacket& ack, OnVerdict on_verdict) {
  if (Finding found = ack.describes_flow() ? OnVerdicts(ack, on_verdict) : OnNak(ack)) return found;
  return MayHaveSent(ack.echo) ? Finding() : Violation{Rule::kEchoTimestamp};
}

Finding FlowHistory::OnNak(const wire::AckPacket& nak) {
  if (const Binding* sent = Find(nak.cumulative_fsn)) {
    return sent->tag == nak.tag && sent->msn == nak.cdmsn ? Finding()
                                                          : Against(Rule::kNakFields, *sent);
  }
  const bool forgotten = bindings_.size() == kDepth && WasSent(nak.cumulative_fsn);
  return forgotten || !context_.options.complete ? Finding() : Violation{Rule::kNakFields};
}

Finding FlowHistory::OnVerdicts(const wire::AckPacket& ack, OnVerdict on_verdict) {
  const wire::Fsn first = ack.cumulative_fsn + 1;
  if (context_.options.complete &&
      (ack.max_fsn >= next_ || ack.refused.FirstFrom(next_.Since(first)) != Bitset256::kSize)) {
    return Violation{Rule::kAckOfSent, absl::StrFormat("FSN %d is next", next_.value())};
  }
  const wire::Fsn before = cumulative_.value_or(std::min(una_, first) - 1);
  if (ack.cumulative_fsn < before) {
    return Violation{Rule::kCumulativeFsn, absl::StrFormat("it was %d", before.value())};
  }
  cumulative_ = ack.cumulative_fsn;

  // What lies before UNA the sender has given up, and the receiver may pass over (§4.9).
  for (wire::Fsn fsn = std::max(before + 1, una_); fsn < first; ++fsn) {
    const Binding* sent = Find(fsn);
    if (sent == nullptr) continue;
    if (sent->refused && context_.options.complete) return Against(Rule::kRefusalStands, *sent);
    on_verdict(*sent);
  }
  if (ack.status == wire::AckStatus::kInOrder) return std::nullopt;

  Finding found;
  ack.delivered.ForEach([&](size_t bit) {
    const Binding* sent = Find(first + bit);
    if (sent != nullptr && sent->refused) found = Against(Rule::kRefusalStands, *sent);
  });
  ack.refused.ForEach([&](size_t bit) {
    Binding* const sent = Find(first + bit);
    if (sent != nullptr && !std::exchange(sent->refused, true)) on_verdict(*sent);
  });
  return found;
}

}  // namespace metaroce::validity
