#include "transport/qp/router.h"

#include <algorithm>
#include <vector>

#include "transport/qp/echo.h"

namespace metaroce::transport {

Router::Router(ConnectionContext& context, Time now)
    : context_(context),
      pairs_(context.config, context.engine.ports, context.initial_pairs, context.engine.next_base,
             context.counters),
      paths_(context.config, context.peer_planes, pairs_, context.engine.entropy, context.counters),
      connected_at_(now) {
  if (context.unproven == 0) return;
  pairs_.SetUnproven(context.unproven);
  pairs_.Reassess();
  paths_.AssignFrom(context.engine.next_base);
  SeekProof(now);
}

// Pings each unproven remote port, from a different local port each time, at doubling intervals.
void Router::SeekProof(Time now) {
  constexpr uint32_t kMostDoublings = 7;
  seek_proof_at_ =
      now + context_.config.initial_rtt * (1U << std::min(proofs_sought_, kMostDoublings));
  PortSet remotes = context_.unproven;
  for (uint32_t step = 0; step < pairs_.size(); ++step) {
    const uint32_t pair = (proofs_sought_ + step) % pairs_.size();
    if ((remotes & PortBit(pairs_[pair].remote)) == 0) continue;
    remotes &= ~PortBit(pairs_[pair].remote);
    Probe(now, pair, /*full_size=*/false);
  }
  ++proofs_sought_;
}

void Router::OnUnanswered(uint32_t flow, uint32_t count, Time since, Time now, bool timeouts) {
  const uint32_t tries = context_.config.entropy_retries + 1;
  const uint32_t limit = context_.config.port_migration_limit;
  if (count == 0 || count % tries != 0) return;
  if (count / tries < limit) return paths_.ChangeEntropy(flow, now);
  paths_.FailOver(flow, since, now, timeouts ? count / tries - limit + 1 : 0);
}

void Router::OnAck(Time now, const wire::AckPacket& ack) {
  const uint32_t flow = ack.base.flow;
  const Time echoed = now - ack.echo.AgeAt(now);
  bool changed = pairs_.OnPeerPorts(ack.active_ports, now);
  if (paths_.WasOnThisPath(flow, echoed)) {
    const uint32_t pair = paths_.PairOf(flow);
    const uint32_t initial = pairs_.InitialPairOf(flow);
    if (pairs_.watch().OnAnswer(pair, echoed, now) || !pairs_.usable(pair)) changed = true;
    if (paths_.ShouldReturn(flow)) {
      moves().returning.Set(flow);
    } else if (pair != initial && pairs_.usable(initial)) {
      // That pair may have no flow left on it, so only a probe can show that it works again.
      pairs_.watch().ExpectAnswer(initial, now);
    }
  }
  if (changed) Reassess(now);
}

void Router::OnEchoResponse(Time now, const wire::ControlPacket& echo) {
  const Time sent = now - echo.control.timestamp.AgeAt(now);
  if (sent < connected_at_) return;
  const std::optional<uint32_t> pair = ProbedPair(echo);
  bool revived = false;
  if (pair && *pair < pairs_.size()) {
    if (!context_.IsProven(pairs_[*pair])) {
      // From our side of the network, that address may lead to some other device.
      if (echo.echo.error == wire::EchoError::kUnknownQp) return;
      context_.unproven &= ~PortBit(pairs_[*pair].remote);
      pairs_.SetUnproven(context_.unproven);
      revived = true;
    }
    revived = pairs_.watch().OnAnswer(*pair, sent, now) || revived;
  }
  if (pairs_.OnPeerPorts(echo.echo.active_ports, now) || revived) Reassess(now);
}

bool Router::Distrust(Time now, PortSet remotes) {
  const auto stays = [&](PortPair pair) {
    return context_.IsProven(pair) && (remotes & PortBit(pair.remote)) == 0;
  };
  if (remotes == 0 || std::ranges::none_of(context_.initial_pairs, stays)) return false;
  context_.unproven |= remotes;
  pairs_.SetUnproven(context_.unproven);
  Reassess(now);
  return true;
}

void Router::Reassess(Time now) {
  const Paths::Moves found = paths_.Reassess(now);
  moves() = {moves().evicted | found.evicted, moves().returning | found.returning};
}

void Router::HandleTimer(Time now) {
  if (now < deadline()) return;
  std::vector<SilenceWatch::Probe> probes;
  if (pairs_.watch().HandleTimer(now, probes)) Reassess(now);
  for (const SilenceWatch::Probe& probe : probes) Probe(now, probe.pair, probe.full_size);
}

void Router::Probe(Time now, uint32_t pair, bool full_size) {
  const PortPair ports = pairs_[pair];
  if (!full_size) return SendEcho(context_, now, kPairEcho | pair, 0, ports, EchoPadding(0));
  // The pair may only have narrowed, and then fragments keep it in use.
  if (context_.peer_takes_fragments && !pairs_.watch().dead(pair)) {
    context_.path_mtu->Check(now, context_.RouteOn(ports, 0), context_.full_pdu());
  }
  const uint32_t mtu =
      std::min(context_.standard_mtu(), wire::LargestMtu(context_.LimitOn(ports.local)));
  SendEcho(context_, now, kPairEcho | pair, 0, ports, FullSizePadding(mtu));
}

}  // namespace metaroce::transport
