#include "tests/simulation/pair.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_format.h"

namespace metaroce::simulation {
namespace {

constexpr Duration kUsualLag = std::chrono::milliseconds(3);
constexpr Duration kLongLag = std::chrono::milliseconds(300);

}  // namespace

Pair::Pair(World& world, size_t number, std::deque<Host>& hosts, NetworkFaults& faults)
    : world_(world),
      number_(number),
      plan_(world.scenario.pairs[number]),
      faults_(faults),
      ends_{End(world, plan_, 0, hosts[plan_.ends[0].host]),
            End(world, plan_, 1, hosts[plan_.ends[1].host])} {
  for (size_t side = 0; side < 2; ++side) {
    states_[side].starved_until.resize(tags());
    Come(side);
  }
}

// ---- Connecting

Duration Pair::DrawLag() {
  Dice& dice = world_.dice;
  if (dice.Chance(0.4)) return Duration::zero();
  return dice.Spread(Duration::zero(), dice.Chance(0.1) ? kLongLag : kUsualLag);
}

bool Pair::Advance() {
  bool acted = false;
  // What one end does may make something due at the other.
  for (bool again = true; again; acted = acted || again) {
    again = Advance(0);
    if (Advance(1)) again = true;
  }
  return acted;
}

bool Pair::Advance(size_t side) {
  End& end = ends_[side];
  State& state = states_[side];
  if (end.host().paused()) return false;
  if (state.connection == nullptr) {
    Come(side);
    return true;
  }
  bool acted = end.CreateTags();
  const auto due = [&](Time& time) {
    if (world_.network.now() < time) return false;
    time = kNever;
    return acted = true;
  };
  if (!end.connected() && MayConnect(side) && due(state.connect_at)) Connect(side);
  if (due(state.start_again_at)) {
    Announce(side, "starts again");
    end.Destroy();
    --state.false_starts;
    Open(side);
  }
  for (; state.first_requests > 0 && PostingTagAt(side, 0) != nullptr; --state.first_requests) {
    if (PostRequest(side, world_.dice.Below(tags()), false)) acted = true;
  }
  if (end.connected() && due(state.abort_at)) {
    Announce(side, "aborts");
    state.connection->Disturb();
    end.qp().Abort();
  }
  if (!(state.awaits_failure && state.connection->ExpectsCompletion(side)) && due(state.reset_at)) {
    Leave(side, plan_.renewal == Renewal::kReset);
  }
  return acted;
}

void Pair::Come(size_t side) {
  Dice& dice = world_.dice;
  State& state = states_[side];
  if (connections_.empty() || connections_.back().has_left(side)) {
    connections_.emplace_back(
        world_, absl::StrFormat("pair %d, connection %d", number_, connections_begun_++), plan_,
        ends_, connections_.empty() ? nullptr : &connections_.back());
    Follow(1 - side);
  }
  state.connection = &connections_.back();
  PassOver(side, state.connection);

  if (plan_.renewal == Renewal::kVerbs && dice.Chance(0.25)) {
    state.false_starts = dice.Spread(1, 3);
    // With the right numbers, data that waits would rightly go to a false start.
    state.false_numbers = state.connection->HasRequests() || dice.Chance(0.3);
  }
  Open(side);
  state.connection->OnCame(side, ends_[side]);
  Announce(side, "is new");
  if (connections_begun_ == 1) return;
  state.first_requests = dice.Spread(0, 6);
  if (dice.Chance(0.1)) state.reset_at = world_.network.now() + DrawLag();
}

void Pair::Open(size_t side) {
  Dice& dice = world_.dice;
  State& state = states_[side];
  if (state.false_starts > 0 && state.false_numbers) {
    const FirstMessages sent = DrawFirstMessages(dice, tags());
    ends_[side].Open(sent, DrawFirstMessages(dice, tags()));
  } else {
    ends_[side].Open(state.connection->first_sent(side), state.connection->first_sent(1 - side));
  }
  state.connect_at = world_.network.now() + (dice.Chance(0.3) ? DrawLag() : Duration::zero());
}

// A verbs program knows its peer's number for good, so it need not wait for the peer's reset. But
// an unused QP that expects the very same numbers would rightly serve the new connection.
bool Pair::MayConnect(size_t side) {
  const Connection& ours = *states_[side].connection;
  if (plan_.renewal != Renewal::kVerbs) return ours.address(1 - side).has_value();
  Connection* const theirs = states_[1 - side].connection;
  return theirs == nullptr || theirs == &ours || theirs->HasHeard(1 - side) ||
         theirs->DiffersFrom(ours);
}

void Pair::Connect(size_t side) {
  End& end = ends_[side];
  End& peer = ends_[1 - side];
  State& state = states_[side];
  Announce(side, "connects");
  const std::optional<Address>& address = state.connection->address(1 - side);
  if (plan_.discovers) {
    Contact contact = {.qp_number = peer.number(), .mtu = 8192};
    for (const Endpoint& plane : peer.host().device().endpoints()) {
      contact.paths.push_back({static_cast<uint8_t>(contact.paths.size()), plane.host});
      if (!plan_.names_all_paths) break;
    }
    if (plan_.renewal != Renewal::kVerbs) {
      contact.qp_number = address->qp_number;
      contact.first_msn = address->first_msn;
      contact.first_csn = address->first_csn;
    }
    if (state.false_starts > 0) {
      if (world_.dice.Chance(0.6)) contact.mtu = 256;
      state.start_again_at = world_.network.now() + DrawLag();
    }
    end.Discover(std::move(contact));
  } else {
    Address given = *address;
    if (plan_.to_first_shard) {
      for (Endpoint& plane : given.planes) plane.port = kDefaultPort;
    }
    end.Connect(given);
  }
  world_.checker.SetMtu(end.plan().host,
                        plan_.foreign ? end.number() : end.qp().address().wire_number,
                        world_.scenario.may_lower_mtu() ? 0 : plan_.mtu());
  faults_.Replay(end.plan().host, peer.plan().host);
}

// ---- Resetting

void Pair::BeginReset() {
  if (states_[0].reset_at != kNever || states_[1].reset_at != kNever) return;
  Dice& dice = world_.dice;
  State& state = states_[dice.Below(2)];
  if (state.connection == nullptr) return;
  const Time now = world_.network.now();
  const Duration lag = dice.Chance(0.5) ? Duration::zero() : dice.Spread(Duration(), kUsualLag);
  state.reset_at = now + lag;
  if (dice.Chance(0.2)) state.abort_at = now + dice.Spread(Duration::zero(), lag);
  if (dice.Chance(0.3)) faults_.DelayUntil(state.reset_at + world_.scenario.work.pace);
}

// The end's peer has gone on to a new connection.
void Pair::Follow(size_t side) {
  Dice& dice = world_.dice;
  State& state = states_[side];
  if (state.connection == nullptr || state.reset_at != kNever) return;
  const Time now = world_.network.now();
  const Duration lag = DrawLag();
  state.reset_at = now + lag;
  if (dice.Chance(0.15)) state.abort_at = now + dice.Spread(Duration::zero(), lag);
  // Only our own hellos say that a peer has gone, and another device's must come on every plane.
  const Scenario& scenario = world_.scenario;
  const bool can_tell =
      !plan_.foreign && (scenario.work.restart == 0 || scenario.faults.dead_planes == 0);
  state.awaits_failure = can_tell && state.connection->HasHeard(side) && dice.Chance(0.6);
}

void Pair::Collect(size_t side) {
  ends_[side].host().Collect();
  ends_[side].host().CollectEvents();
}

// Collect the waiting completions first, so that the coming reset does not excuse errors in them.
void Pair::Announce(size_t side, const char* verb) {
  if (world_.journal.tracing()) {
    world_.journal.Trace(absl::StrFormat("pair %d: QP %d of host %d %s", number_,
                                         ends_[side].number(), plan_.ends[side].host, verb));
  }
  if (!ends_[side].host().paused()) Collect(side);
}

void Pair::Leave(size_t side, bool by_reset) {
  End& end = ends_[side];
  State& state = states_[side];
  Announce(side, by_reset ? "resets" : "is destroyed");
  if (!state.connection->has_left(1 - side)) ++world_.tally.resets;
  if (plan_.to_first_shard && ShardOf(end.number()) != 0 && state.connection->HasHeard(side)) {
    world_.tally.Count(ShardCase::kForwarded);
  }
  state.connection->Disturb();
  by_reset ? end.Reset() : end.Destroy();
  Collect(side);
  state.connection->OnLeft(side, end.host(), by_reset);
  state = {.starved_until = std::move(state.starved_until)};
}

// The end will never join the connections that its peer has begun meanwhile.
void Pair::PassOver(size_t side, const Connection* except) {
  for (Connection& connection : connections_) {
    if (&connection == except || connection.has_left(side)) continue;
    connection.Disturb();
    connection.OnLeft(side, ends_[side].host(), false);
  }
  // The newest is kept for its numbers.
  while (connections_.size() > 1 && connections_.front().over()) connections_.pop_front();
}

const QueuePair* Pair::OnProcessEnding(const Host& host) {
  const size_t side = &ends_[0].host() == &host ? 0 : 1;
  if (&ends_[side].host() != &host) return nullptr;
  states_[side].connection != nullptr ? Leave(side, false) : ends_[side].Destroy();
  PassOver(side, nullptr);

  End& peer = ends_[1 - side];
  const bool watches = peer.plan().transport.watch_peer && peer.TagAt(0) != nullptr &&
                       states_[1 - side].connection->HasHeard(1 - side);
  return watches ? &peer.qp() : nullptr;
}

void Pair::Close() {
  Leave(0, true);
  Leave(1, true);
}

// ---- Work

Tag* Pair::PostingTagAt(size_t side, size_t tag) {
  const State& state = states_[side];
  const State& peer = states_[1 - side];
  const bool misled =
      peer.connection == state.connection && peer.false_starts > 0 && !peer.false_numbers;
  return ends_[side].connected() && state.false_starts == 0 && !misled ? ends_[side].TagAt(tag)
                                                                       : nullptr;
}

bool Pair::PostRequest(size_t side, size_t tag, bool may_fail) {
  Tag* const from = PostingTagAt(side, tag);
  if (from == nullptr) return false;
  Connection& connection = *states_[side].connection;
  Stream& stream = connection.outbound(side, tag);
  if (stream.model().request_failed()) {
    // Most requests should go where they can still do something.
    if (may_fail && world_.dice.Chance(0.03)) BeginReset();
    if (world_.dice.Chance(0.9)) return false;
  }
  const bool posted = stream.PostRequest(*from, may_fail);
  if (stream.model().doomed() && plan_.renewal == Renewal::kVerbs) connection.Disturb(tag);
  return posted;
}

// Until discovery has ended, a ping can name only the plane that was given.
void Pair::Ping(size_t side, size_t tag) {
  Tag* const from = PostingTagAt(side, tag);
  if (from == nullptr) return;
  Stream& stream = states_[side].connection->outbound(side, tag);
  if (stream.model().disturbed()) return;
  stream.Ping(*from, plan_.discovers ? 1 : world_.scenario.network.planes, ends_[side].qp().mtu());
}

void Pair::CauseMishap(size_t side, size_t tag) {
  Dice& dice = world_.dice;
  Connection* const connection = states_[side].connection;
  const size_t at = dice.Below(2);
  if (PostingTagAt(0, tag) == nullptr || PostingTagAt(1, tag) == nullptr ||
      states_[1 - side].connection != connection) {
    return;
  }
  Collect(1 - at);
  if (dice.Chance(0.6)) {
    Announce(at, "is about to lose a region");
    Model& model = connection->outbound(side, tag).model();
    plan_.renewal == Renewal::kVerbs ? connection->Disturb(tag) : model.Disturb();
    return model.DestroyARegion(dice);
  }
  const bool destroys = tag != 0 && dice.Chance(0.7);
  Announce(at, destroys ? "destroys a tag" : "aborts a tag");
  connection->Disturb(tag);
  if (!destroys) return ends_[at].TagAt(tag)->AbortTag();
  ends_[at].DestroyTag(tag);
  Collect(at);
  connection->OnTagLeft(at, tag, false);
}

bool Pair::PostReceives() {
  const Time now = world_.network.now();
  bool posted = false;
  for (size_t side = 0; side < 2; ++side) {
    const State& state = states_[side];
    for (size_t tag = 0; tag < tags(); ++tag) {
      Tag* const at = ends_[side].TagAt(tag);
      if (at == nullptr || state.false_starts > 0 || now < state.starved_until[tag]) continue;
      if (state.connection->outbound(1 - side, tag).PostReceives(*at)) posted = true;
    }
  }
  return posted;
}

void Pair::PostLastRequests() {
  for (size_t side = 0; side < 2; ++side) {
    for (size_t tag = 0; tag < tags(); ++tag) {
      Tag* const from = PostingTagAt(side, tag);
      if (from != nullptr) states_[side].connection->outbound(side, tag).PostLastRequest(*from);
    }
  }
}

std::string Pair::PostWherePathsLack() {
  const Scenario& scenario = world_.scenario;
  const uint32_t working = ((1U << scenario.network.planes) - 1) & ~scenario.faults.dead_planes;
  std::string lack;
  for (size_t side = 0; side < 2; ++side) {
    Stream& stream = states_[side].connection->outbound(side, 0);
    QueuePair& qp = ends_[side].qp();
    const uint32_t planes = qp.send_state().planes;
    if (stream.model().disturbed() || stream.model().doomed() ||
        ((working & ~planes) == 0 && (qp.mtu() == plan_.mtu() || scenario.may_lower_mtu()))) {
      continue;
    }
    stream.PostRequest(qp, false);
    absl::StrAppendFormat(&lack, "%s uses planes %#x of %#x, and MTU %d of %d. ",
                          stream.model().options().name, planes, working, qp.mtu(), plan_.mtu());
  }
  return lack;
}

void Pair::Watch() {
  for (Connection& connection : connections_) connection.Watch();
}

std::string Pair::Awaited() {
  for (size_t side = 0; side < 2; ++side) {
    const State& state = states_[side];
    if (state.awaits_failure && state.connection->ExpectsCompletion(side)) {
      return "after its peer's reset, " + state.connection->Awaited();
    }
  }
  for (size_t side = 0; side < 2; ++side) {
    const State& state = states_[side];
    if (!ends_[side].connected() || state.false_starts > 0 || state.reset_at != kNever) {
      return absl::StrFormat("pair %d has yet to connect", number_);
    }
  }
  return connections_.back().Awaited();
}

}  // namespace metaroce::simulation
