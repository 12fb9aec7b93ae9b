#include "tools/validity/end_history.h"

#include "transport/wire/codec.h"
#include "transport/wire/hello.h"

namespace metaroce::validity {
namespace {

// What an empty flow or tag history counts towards Options::max_records.
constexpr size_t kOverhead = 8;

template <typename Map>
typename Map::mapped_type& FindOrAdd(Map& map, typename Map::key_type key, Context& context) {
  const auto [position, added] = map.try_emplace(key, context);
  if (added) context.records += kOverhead;
  return position->second;
}

}  // namespace

FlowHistory& EndHistory::FlowAt(uint16_t id) { return FindOrAdd(flows_, id, context_); }
TagHistory& EndHistory::TagAt(uint8_t tag) { return FindOrAdd(tags_, tag, context_); }

bool EndHistory::IsOutdatedBy(const wire::DataPacket& packet) const {
  const auto flow = flows_.find(packet.base.flow);
  return flow != flows_.end() && flow->second.IsOutdatedBy(packet);
}

Finding EndHistory::OnData(const wire::DataPacket& packet, EndHistory& peer) {
  const wire::Meth& meth = packet.meth;
  if (wire::IsProbe(packet) && !flows_.contains(0)) {
    if (probes_.size() == kEchoDepth) probes_.Pop();
    probes_.Push(meth.timestamp);
    return std::nullopt;
  }
  FlowHistory& flow = FlowAt(packet.base.flow);
  const bool repeated = flow.WasSent(meth.fsn);
  if (Finding found = flow.OnData(packet, after_hrnr_)) return found;

  const bool response = IsResponse(packet.base.opcode);
  TagHistory& tag = (response ? peer : *this).TagAt(meth.tag);
  if (Finding found = response ? tag.OnResponse(packet, repeated, mtu_)
                               : tag.OnRequest(packet, repeated, mtu_)) {
    return found;
  }
  if (repeated || after_flow_nak_ || !context_.options.complete) return std::nullopt;
  return tag.Bind(packet.base.opcode, meth.msn) ? Finding() : Violation{Rule::kOneFsnAtATime};
}

Finding EndHistory::OnAck(const wire::AckPacket& ack) {
  for (size_t i = 0; i < probes_.size() && ack.base.flow == 0; ++i) {
    if (probes_[i] == ack.echo) return std::nullopt;
  }
  if (context_.options.complete && !flows_.contains(ack.base.flow)) {
    return Violation{flows_.empty() ? Rule::kSwappedQps : Rule::kAckOfSent};
  }
  after_hrnr_ = after_hrnr_ || ack.status == wire::AckStatus::kHrnr;
  after_flow_nak_ = after_flow_nak_ || ack.status == wire::AckStatus::kFlowUnsupported;
  FlowHistory& flow = FlowAt(ack.base.flow);
  Finding found = flow.OnAck(ack, [&](const Binding& sent) {
    if (IsResponse(sent.opcode)) return;
    TagHistory& tag = TagAt(sent.tag);
    sent.refused ? tag.OnRefused(sent.opcode, sent.msn) : tag.OnDelivered();
  });
  if (found || !ack.describes_flow()) return found;
  return TagAt(ack.tag).OnCdmsn(ack.cdmsn,
                                [&](uint64_t position) { return flow.Follows(ack, position); });
}

Finding EndHistory::OnRnrCancel(const wire::RnrCancelPacket& cancel) {
  if (cancel.tag == 0 || !context_.options.complete) return std::nullopt;
  return TagAt(cancel.tag).has_requests() ? Finding() : Violation{Rule::kCancelTag};
}

EndHistory::Echo EndHistory::EchoOf(const wire::ControlPacket& packet) {
  return {packet.control.response_id, packet.base.flow,      packet.echo.tag,
          packet.control.timestamp,   packet.payload.size(), wire::Mcrc(packet.payload)};
}

void EndHistory::OnEchoRequest(const wire::ControlPacket& request) {
  if (echoes_.size() == kEchoDepth) {
    echoes_.Pop();
  } else {
    ++context_.records;
  }
  echoes_.Push(EchoOf(request));
}

Finding EndHistory::OnEchoResponse(const wire::ControlPacket& response) const {
  const Echo echo = EchoOf(response);
  bool answers_one = false;
  for (size_t i = echoes_.size(); i-- > 0;) {
    if (echoes_[i] == echo) return std::nullopt;
    const Echo& sent = echoes_[i];
    // An incomplete capture may lack a request that left together with this one.
    answers_one = answers_one ||
                  (sent.id == echo.id && sent.timestamp == echo.timestamp &&
                   (context_.options.complete || (sent.flow == echo.flow && sent.tag == echo.tag)));
  }
  // Requests that were sent together may have been forgotten only in part.
  const bool forgotten =
      echoes_.size() == kEchoDepth && (!answers_one || echoes_.front().timestamp == echo.timestamp);
  if (forgotten || (!answers_one && !context_.options.complete)) return std::nullopt;
  return Violation{echoes_.empty() ? Rule::kSwappedQps : Rule::kEchoRepeats};
}

}  // namespace metaroce::validity
