#include "transport/qp/router.h"

#include <vector>

namespace metaroce::transport {

Router::Router(Link& link, Prober& prober, Time now)
    : link_(link),
      prober_(prober),
      pairs_(link.config, link.device.ports, link.home_pairs, link.device.next_base, link.counters),
      paths_(link.config, link.peer_planes, pairs_, link.device.entropy, link.counters),
      connected_at_(now) {
  if (link.unproven == 0) return;
  pairs_.SetUnproven(link.unproven);
  pairs_.Reassess();
  paths_.Deal(link.device.next_base);
  SeekProof(now);
}

// One ping for each address, from another of our ports each time, at doubling intervals.
void Router::SeekProof(Time now) {
  constexpr uint32_t kMostDoublings = 7;
  seek_proof_at_ =
      now + link_.config.initial_rtt * (1U << std::min(proofs_sought_, kMostDoublings));
  PortSet remotes = link_.unproven;
  for (uint32_t step = 0; step < pairs_.size(); ++step) {
    const uint32_t pair = (proofs_sought_ + step) % pairs_.size();
    if ((remotes & PortBit(pairs_[pair].remote)) == 0) continue;
    remotes &= ~PortBit(pairs_[pair].remote);
    prober_.ProbePair(now, pair, paths_.RouteOn(pair, 0), /*full_size=*/false);
  }
  ++proofs_sought_;
}

void Router::OnUnanswered(uint32_t flow, uint32_t count, Time since, Time now, bool timeouts) {
  const uint32_t tries = link_.config.entropy_retries + 1;
  const uint32_t limit = link_.config.port_migration_limit;
  if (count == 0 || count % tries != 0) return;
  if (count / tries < limit) return paths_.ChangeEntropy(flow, now);
  paths_.Escape(flow, since, now, timeouts ? count / tries - limit + 1 : 0);
}

void Router::OnAck(Time now, const wire::AckPacket& ack) {
  const uint32_t flow = ack.base.flow;
  const Time echoed = now - ack.echo.AgeAt(now);
  bool changed = pairs_.OnPeerPorts(ack.active_ports, now);
  if (paths_.WasOnThisPath(flow, echoed)) {
    const uint32_t pair = paths_.PairOf(flow);
    const uint32_t home = pairs_.HomeOf(flow);
    if (pairs_.watch().OnAnswer(pair, echoed, now) || !pairs_.usable(pair)) changed = true;
    if (paths_.IsHomesick(flow)) {
      moves().homesick.Set(flow);
    } else if (pair != home && pairs_.usable(home)) {
      // No flow may be left there to show that it works.
      pairs_.watch().Question(home, now);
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
    if (!link_.IsProven(pairs_[*pair])) {
      // From here, that address may lead to some other device.
      if (echo.echo.error == wire::EchoError::kUnknownQp) return;
      link_.unproven &= ~PortBit(pairs_[*pair].remote);
      pairs_.SetUnproven(link_.unproven);
      revived = true;
    }
    revived = pairs_.watch().OnAnswer(*pair, sent, now) || revived;
  }
  if (pairs_.OnPeerPorts(echo.echo.active_ports, now) || revived) Reassess(now);
}

void Router::Reassess(Time now) {
  const Paths::Moves found = paths_.Reassess(now);
  moves() = {moves().evicted | found.evicted, moves().homesick | found.homesick};
}

void Router::HandleTimer(Time now) {
  if (now < deadline()) return;
  std::vector<SilenceWatch::Probe> probes;
  if (pairs_.watch().HandleTimer(now, probes)) Reassess(now);
  for (const SilenceWatch::Probe& probe : probes) {
    prober_.ProbePair(now, probe.pair, paths_.RouteOn(probe.pair, 0), probe.full_size);
  }
}

}  // namespace metaroce::transport
