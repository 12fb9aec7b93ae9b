#include "transport/qp/mtu_agreement.h"

#include <algorithm>

#include "transport/qp/advertiser.h"

namespace metaroce::transport {
namespace {

// A check for another QP, of a lower MTU, may have stopped short of any limit.
uint32_t WidestProven(const ConnectionContext& context) {
  uint32_t widest = 0;
  for (const PortPair& pair : context.initial_pairs) {
    const uint32_t proven = context.path_mtu->ProvenOn(pair.local);
    if (proven >= context.full_pdu() || context.LimitOn(pair.local) != PathMtu::kNoLimit) {
      widest = std::max(widest, proven);
    }
  }
  return widest;
}

wire::Hello Offer(const ConnectionContext& context, uint32_t mtu) {
  return {.connected = true,
          .about_mtu = true,
          .receive_capacity = CapacityInPackets(context.engine, mtu),
          .max_payload = static_cast<uint16_t>(mtu)};
}

}  // namespace

bool MtuAgreement::IsNeeded(const ConnectionContext& context) {
  return context.engine.info.paths_may_be_narrower && context.peer_takes_fragments &&
         context.HasOurUdpPort() && context.config.mtu > wire::kMinMtu &&
         WidestProven(context) < context.full_pdu();
}

void MtuAgreement::Answer(const ConnectionContext& context, const wire::BaseHeader& proposal,
                          bool connected, const Route& from) {
  EngineContext& engine = context.engine;
  SendHello(engine, proposal.source_qp, proposal.destination_qp,
            connected ? Offer(context, context.config.mtu) : wire::Hello{.about_mtu = true},
            connected ? context.ReturnRoute(from)
                      : engine.RouteBack(proposal, from, context.config.ack_dscp));
}

MtuAgreement::MtuAgreement(ConnectionContext& context, Time now) : context_(context) {
  const PortSet ports = context.PortsToSendOn();
  for (const PortPair& pair : context.initial_pairs) {
    if ((ports & PortBit(pair.local)) == 0) continue;
    context.path_mtu->Check(now, context.RouteOn(pair, 0), context.full_pdu());
  }
  context.path_mtu->Await();
}

// A plane that does not answer holds up the decision only if none does. Nor does a check that is
// not awaited, since nothing would wake the QP at its end.
bool MtuAgreement::IsDecided() const {
  const PathMtu& path = *context_.path_mtu;
  const PortSet matter = WidestProven(context_) > 0 ? path.answering() : kAllPorts;
  return (path.awaited() & matter & context_.WiredPorts()) == 0;
}

bool MtuAgreement::IsDone() const {
  const uint32_t widest = WidestProven(context_);
  return !has_proposed() && (widest >= context_.full_pdu() || (widest == 0 && IsDecided()));
}

std::optional<Failure> MtuAgreement::HandleTimer(Time now) {
  if (!has_proposed()) {
    proposed_ = std::min(wire::LargestMtu(WidestProven(context_)), context_.config.mtu);
    if (proposed_ == 0) proposed_ = context_.config.mtu;
  }
  if (auto failure =
          retries_.Expire(context_, now, Silence::kAfterAnswers, "a request to lower the MTU")) {
    return failure;
  }

  wire::Hello proposal = Offer(context_, proposed_);
  proposal.wants_answer = true;
  const PortPair pair = context_.PairInRotation(asked_);
  SendHello(context_.engine, context_.peer_qp, context_.local_qp, proposal,
            context_.RouteOn(pair, asked_));
  retries_.Arm(now, context_.config.initial_rtt, context_.config.max_rto);
  return std::nullopt;
}

}  // namespace metaroce::transport
