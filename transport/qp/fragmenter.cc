#include "transport/qp/fragmenter.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "transport/qp/connection_context.h"
#include "transport/wire/fragment.h"

namespace metaroce::transport {

void Fragmenter::OnResend(ConnectionContext& context, Time now, const wire::DataPacket& packet,
                          const Route& route) {
  if (!context.peer_takes_fragments || packet.payload.size() <= wire::kMinMtu) return;
  const uint16_t flow = packet.base.flow;
  if (flow >= last_resent_.size()) last_resent_.resize(flow + 1);
  const bool again = std::exchange(last_resent_[flow], packet.meth.fsn) == packet.meth.fsn;
  if (again || packet.meth.timeout) context.path_mtu->Check(now, route, context.full_pdu());
}

void Fragmenter::Send(ConnectionContext& context, const wire::BaseHeader& base,
                      std::span<const std::byte> pdu, const Route& route) {
  const uint32_t count = wire::FragmentCount(pdu.size(), context.LimitOn(route.plane));
  for (uint32_t index = 0; index < count; ++index) {
    context.engine.replies.Add(wire::FragmentOf(pdu, base, next_number_, index, count), route);
  }
  ++next_number_;
  ++context.counters.packets_fragmented;
}

void Fragmenter::AfterBurst(ConnectionContext& context, Time now, const Route& route) {
  PathMtu& path = *context.path_mtu;
  const uint32_t limit = path.LimitOn(route.plane);
  if (context.engine.warnings.IsDue(now, Warnings::kNarrowPath, context.first_peer())) {
    context.engine.warnings.Say(
        now, Warnings::kNarrowPath, context.first_peer(),
        absl::StrFormat(
            "the MTU of the path to %s on plane %d %s: it carries PDUs of %d bytes, and QP %#x has "
            "agreed on %d. They now go as fragments, which is slower; `metaroce ping` shows each "
            "plane's MTU",
            context.engine.provider.Describe(route.peer), route.plane,
            path.WasWiderOn(route.plane) ? "has been lowered" : "is below that of the links", limit,
            context.ours.number, context.full_pdu()));
  }
  path.CheckAgain(now, route, context.full_pdu());
}

}  // namespace metaroce::transport
