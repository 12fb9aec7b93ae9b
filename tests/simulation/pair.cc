#include "tests/simulation/pair.h"

#include <chrono>
#include <utility>

#include "absl/strings/str_format.h"

namespace metaroce::simulation {
namespace {

constexpr Duration kLongestLag = std::chrono::milliseconds(3);

QueuePairOptions OptionsOf(const TagPlan& plan, Host& host) {
  QueuePairOptions options = plan.options;
  if (plan.shared_receives) options.shared_receives = &host.shared_queue();
  return options;
}

Contact ContactOf(const Address& peer) {
  return {{{0, peer.planes[0].host}}, peer.qp_number, 8192, peer.first_msn, peer.first_csn};
}

}  // namespace

Pair::End Pair::OpenEnd(Host& host, const EndPlan& plan) {
  QueuePairOptions options = OptionsOf(plan.tags[0], host);
  options.transport = plan.transport;
  End end = {host, plan, host.domain().CreateQueuePair(host.cq(), options).value()};
  end.further_tags.resize(plan.tags.size());
  end.starved_until.resize(plan.tags.size());
  return end;
}

Pair::Pair(World& world, size_t number, std::deque<Host>& hosts)
    : world_(world),
      number_(number),
      plan_(world.scenario.pairs[number]),
      ends_{OpenEnd(hosts[plan_.ends[0].host], plan_.ends[0]),
            OpenEnd(hosts[plan_.ends[1].host], plan_.ends[1])} {
  BeginConnection();
}

Tag* Pair::TagAt(size_t side, size_t tag) {
  End& end = ends_[side];
  if (end.was_reset || end.host.paused()) return nullptr;
  if (tag == 0) return &end.qp;
  return end.further_tags[tag] ? &*end.further_tags[tag] : nullptr;
}

Tag* Pair::ConnectedTagAt(size_t side, size_t tag) {
  return ends_[side].connect_at == kNever ? TagAt(side, tag) : nullptr;
}

// ---- Connections

void Pair::BeginConnection() {
  resetting_ = false;
  for (size_t side = 0; side < 2; ++side) {
    End& end = ends_[side];
    const End& peer = ends_[1 - side];
    end.address = end.qp.address();
    end.was_reset = false;
    end.connect_at = world_.network.now();
    if (world_.dice.Chance(0.2))
      end.connect_at += world_.dice.Spread(Duration::zero(), kLongestLag);
    for (size_t tag = 0; tag < tags(); ++tag) {
      end.outbound.emplace_back(world_,
                                absl::StrFormat("pair %d, QP %d, tag %d", number_, end.qp.number(),
                                                plan_.tag_numbers[tag]),
                                Stream::End{end.host, end.plan.tags[tag], end.plan.transport},
                                Stream::End{peer.host, peer.plan.tags[tag], peer.plan.transport});
    }
  }
  for (size_t side = 0; side < 2; ++side) {
    End& end = ends_[side];
    for (size_t tag = 0; tag < tags(); ++tag) {
      end.host.Attach(end.address.qp_number, plan_.tag_numbers[tag], end.outbound[tag].model(),
                      ends_[1 - side].outbound[tag].model());
    }
  }
}

void Pair::EndConnection() {
  for (End& end : ends_) {
    for (Stream& stream : end.outbound) stream.model().Close();
    end.outbound.clear();
  }
}

bool Pair::Advance() {
  const bool first = Advance(0);
  const bool second = Advance(1);
  if (ends_[0].was_reset && ends_[1].was_reset) {
    EndConnection();
    BeginConnection();
  }
  return first || second;
}

bool Pair::Advance(size_t side) {
  End& end = ends_[side];
  if (end.was_reset || end.host.paused()) return false;
  const Time now = world_.network.now();
  bool acted = false;
  const auto due = [&](Time& time) {
    if (now < time) return false;
    time = kNever;
    return acted = true;
  };
  for (size_t tag = 1; tag < tags(); ++tag) {
    const TagPlan& plan = end.plan.tags[tag];
    if (end.further_tags[tag] || now < world_.scenario.network.start + plan.created_after) continue;
    end.further_tags[tag] =
        end.qp.CreateTag(plan_.tag_numbers[tag], end.host.cq(), OptionsOf(plan, end.host)).value();
    acted = true;
  }
  if (due(end.connect_at)) {
    const Address& peer = ends_[1 - side].address;
    world_.journal.ExpectOk(plan_.discovers ? end.qp.Discover(ContactOf(peer))
                                            : end.qp.Connect(peer));
    world_.checker.SetMtu(end.plan.host, end.qp.number(), std::min(end.qp.mtu(), peer.mtu));
  }
  if (end.connect_at == kNever && due(end.abort_at)) {
    Disturb(side, "aborts");
    end.qp.Abort();
  }
  if (due(end.reset_at)) Reset(side);
  return acted;
}

void Pair::BeginReset() {
  if (std::exchange(resetting_, true)) return;
  ++world_.tally.resets;
  Dice& dice = world_.dice;
  const Time now = world_.network.now();
  for (End& end : ends_) {
    end.reset_at = now + dice.Spread(Duration::zero(), kLongestLag);
    if (dice.Chance(0.2)) end.abort_at = now + dice.Spread(Duration::zero(), end.reset_at - now);
  }
  if (dice.Chance(0.5)) ends_[dice.Below(2)].reset_at = now;
}

void Pair::Disturb(size_t side, const char* verb) {
  world_.journal.Trace(absl::StrFormat("QP %d %s", ends_[side].address.qp_number, verb));
  // What is already waiting there has no such excuse.
  ends_[side].host.Collect();
  ends_[side].host.CollectEvents();
  for (End& end : ends_) {
    for (Stream& stream : end.outbound) stream.model().Disturb();
  }
}

void Pair::Reset(size_t side) {
  End& end = ends_[side];
  Disturb(side, "resets");
  world_.journal.ExpectOk(end.qp.Reset());
  end.was_reset = true;
  end.abort_at = kNever;
  end.host.Collect();
  end.host.CollectEvents();
  for (size_t tag = 0; tag < tags(); ++tag) {
    end.outbound[tag].model().OnRequesterReset();
    ends_[1 - side].outbound[tag].model().OnResponderReset();
    end.host.Detach(end.address.qp_number, plan_.tag_numbers[tag]);
  }
}

void Pair::Close() {
  Reset(0);
  Reset(1);
  EndConnection();
}

// ---- Work

bool Pair::PostRequest(size_t side, size_t tag, bool may_fail) {
  Tag* const from = ConnectedTagAt(side, tag);
  if (from == nullptr) return false;
  Stream& stream = ends_[side].outbound[tag];
  if (stream.model().request_failed()) {
    // Most requests should go where they can still do something.
    if (world_.dice.Chance(0.03)) BeginReset();
    if (world_.dice.Chance(0.9)) return false;
  }
  return stream.PostRequest(*from, may_fail);
}

void Pair::Ping(size_t side, size_t tag) {
  Tag* const from = ConnectedTagAt(side, tag);
  if (from != nullptr && !resetting_) ends_[side].outbound[tag].Ping(*from);
}

bool Pair::PostReceives() {
  const Time now = world_.network.now();
  bool posted = false;
  for (size_t side = 0; side < 2; ++side) {
    for (size_t tag = 0; tag < tags(); ++tag) {
      Tag* const at = TagAt(side, tag);
      if (at == nullptr || now < ends_[side].starved_until[tag]) continue;
      if (ends_[1 - side].outbound[tag].PostReceives(*at)) posted = true;
    }
  }
  return posted;
}

void Pair::PostLastRequests() {
  for (size_t side = 0; side < 2; ++side) {
    for (size_t tag = 0; tag < tags(); ++tag) {
      if (Tag* from = ConnectedTagAt(side, tag)) ends_[side].outbound[tag].PostLastRequest(*from);
    }
  }
}

void Pair::Watch() {
  for (End& end : ends_) {
    for (Stream& stream : end.outbound) stream.model().Watch();
  }
}

std::string Pair::Awaited() {
  if (resetting_ || ends_[0].connect_at != kNever || ends_[1].connect_at != kNever) {
    return absl::StrFormat("pair %d has yet to connect", number_);
  }
  for (End& end : ends_) {
    for (Stream& stream : end.outbound) {
      const std::string awaited = stream.model().Awaited();
      if (!awaited.empty()) return stream.model().options().name + " awaits " + awaited;
    }
  }
  return "";
}

}  // namespace metaroce::simulation
