#include "tools/validity/checker.h"

#include "absl/strings/str_format.h"
#include "tools/validity/form.h"
#include "transport/wire/datagram.h"

namespace metaroce::validity {
namespace {

// What an empty EndHistory counts towards Options::max_records.
constexpr size_t kRecordsOfEnd = 4;

std::string ListFsns(const char* name, const Bitset256& bits, wire::Fsn first) {
  std::string text = bits.any() ? name : "";
  bits.ForEach([&](size_t bit) { absl::StrAppendFormat(&text, " %d", (first + bit).value()); });
  return text;
}

std::string SummarizeControl(const wire::ControlPacket& packet) {
  if (const auto datagram = wire::DecodeDatagramHeader(packet)) {
    return absl::StrFormat(" datagram %d of stream %#x Q_Key %#x, %d bytes", datagram->sequence,
                           datagram->stream, datagram->q_key, datagram->length);
  }
  if (const auto receipt = wire::DecodeReceipt(packet)) {
    return absl::StrFormat(" receipt of stream %#x next %d%s", receipt->stream, receipt->next,
                           receipt->gap ? " gap" : "");
  }
  return absl::StrFormat(" type %d ID %d tag %d error %d", static_cast<int>(packet.control.type),
                         packet.control.response_id, packet.echo.tag,
                         static_cast<int>(packet.echo.error));
}

}  // namespace

EndHistory& Checker::EndAt(const Qp& from, const Qp& to) {
  const auto [position, added] = ends_.try_emplace({from, to}, context_);
  if (added) {
    context_.records += kRecordsOfEnd;
    if (const auto mtu = mtus_.find(from); mtu != mtus_.end())
      position->second.set_mtu(mtu->second);
  }
  return position->second;
}

void Checker::ForgetIfOutdated(const Qp& from, const Qp& to, const wire::DataPacket& packet) {
  if (!EndAt(from, to).IsOutdatedBy(packet)) return;
  ends_.erase({from, to});
  ends_.erase({to, from});
}

Finding Checker::Check(Time time, HostId source, HostId destination,
                       std::span<const std::byte> bytes) {
  ++context_.totals.packets;
  context_.now = time;
  const wire::Pdu pdu(bytes, context_.options.framing);
  if (Finding found = CheckForm(bytes, pdu, context_.options)) return found;
  if (context_.records >= context_.options.max_records) {
    ends_.clear();
    context_.records = 0;
    context_.options.complete = false;
  }

  const Qp from = {source, pdu.base().source_qp};
  const Qp to = {destination, pdu.base().destination_qp};
  const wire::Layout layout = pdu.layout();
  if (!context_.options.ordered && layout.Has(wire::kMeth)) {
    ForgetIfOutdated(from, to, pdu.AsData());
  }
  EndHistory& receiver = EndAt(to, from);
  if (layout.Has(wire::kMeth)) return EndAt(from, to).OnData(pdu.AsData(), receiver);
  if (layout.Has(wire::kSaeth)) return receiver.OnAck(pdu.AsAck());
  if (layout.Has(wire::kRnrCancel)) return receiver.OnRnrCancel(pdu.AsRnrCancel());

  const wire::ControlPacket packet = pdu.AsControl();
  if (const auto whole = reassembly_.Add(packet, /*marked=*/false)) {
    --context_.totals.packets;  // Its fragments have been counted.
    return Check(time, source, destination, whole->pdu);
  }
  if (wire::DecodeDatagramHeader(packet)) ++context_.totals.datagrams;
  if (wire::DecodeReceipt(packet)) ++context_.totals.receipts;
  if (packet.control.type == wire::ControlType::kEchoResponse) {
    return receiver.OnEchoResponse(packet);
  }
  if (packet.control.type == wire::ControlType::kEchoRequest) EndAt(from, to).OnEchoRequest(packet);
  return std::nullopt;
}

std::string Summarize(std::span<const std::byte> bytes, const wire::Framing& framing) {
  const wire::Pdu pdu(bytes, framing);
  if (pdu.validity() != wire::Validity::kValid) {
    return absl::StrFormat("%d bytes that do not decode", bytes.size());
  }
  const wire::BaseHeader& base = pdu.base();
  std::string text = absl::StrFormat("QP %d>%d flow %d opcode %#x", base.source_qp,
                                     base.destination_qp, base.flow, static_cast<int>(base.opcode));
  if (pdu.layout().Has(wire::kMeth)) {
    const wire::DataPacket packet = pdu.AsData();
    const wire::Meth& meth = packet.meth;
    absl::StrAppendFormat(&text, " FSN %d UNA %d tag %d MSN %d CSN %d POSN %d%s%s%s, %d bytes",
                          meth.fsn.value(), meth.una.value(), meth.tag, meth.msn.value(),
                          meth.csn.value(), meth.posn, meth.ack_request ? " A" : "",
                          meth.retransmission ? " R" : "", meth.timeout ? " T" : "",
                          packet.payload.size());
  } else if (pdu.layout().Has(wire::kSaeth)) {
    const wire::AckPacket ack = pdu.AsAck();
    absl::StrAppendFormat(&text, " status %#x cumulative %d max %d tag %d CDMSN %d%s%s",
                          static_cast<int>(ack.status), ack.cumulative_fsn.value(),
                          ack.max_fsn.value(), ack.tag, ack.cdmsn.value(),
                          ListFsns(" delivered", ack.delivered, ack.cumulative_fsn + 1),
                          ListFsns(" refused", ack.refused, ack.cumulative_fsn + 1));
  } else if (pdu.layout().Has(wire::kRnrCancel)) {
    const wire::RnrCancelPacket cancel = pdu.AsRnrCancel();
    absl::StrAppendFormat(&text, " tag %d posted CSN %d", cancel.tag, cancel.posted_csn.value());
  } else if (pdu.layout().Has(wire::kControl)) {
    text += SummarizeControl(pdu.AsControl());
  }
  return text;
}

}  // namespace metaroce::validity
