#include "tests/simulation/connection.h"

#include <algorithm>

#include "absl/strings/str_format.h"

namespace metaroce::simulation {

FirstMessages DrawFirstMessages(Dice& dice, size_t tags) {
  FirstMessages numbers(tags);
  for (FirstMessage& first : numbers) {
    first = {static_cast<uint16_t>(dice.Next()), static_cast<uint8_t>(dice.Next())};
  }
  return numbers;
}

Connection::Connection(World& world, const std::string& name, const PairPlan& plan,
                       const std::array<End, 2>& ends, const Connection* previous)
    : plan_(plan) {
  Dice& dice = world.dice;
  const bool afresh = previous == nullptr || dice.Chance(0.25);
  const uint64_t farthest = dice.OneOf({0, 0, 3, 100});
  for (size_t side = 0; side < 2; ++side) {
    FirstMessages& numbers = sides_[side].first_sent;
    numbers = afresh ? DrawFirstMessages(dice, tags()) : previous->first_sent(side);
    for (FirstMessage& first : numbers) first.msn += dice.Between(0, 2 * farthest) - farthest;

    const End& from = ends[side];
    const End& to = ends[1 - side];
    for (size_t tag = 0; tag < tags(); ++tag) {
      sides_[side].outbound.emplace_back(
          world,
          absl::StrFormat("%s, from host %d, tag %d", name, from.plan().host,
                          plan.tag_numbers[tag]),
          Stream::End{from.host(), from.plan().tags[tag], from.plan().transport},
          Stream::End{to.host(), to.plan().tags[tag], to.plan().transport}, plan.mtu());
    }
  }
}

bool Connection::HasRequests() {
  for (size_t tag = 0; tag < tags(); ++tag) {
    if (model(0, tag).next_id() + model(1, tag).next_id() > 0) return true;
  }
  return false;
}

bool Connection::ExpectsCompletion(size_t side) {
  return std::ranges::any_of(sides_[side].outbound,
                             [](Stream& stream) { return stream.model().ExpectsCompletion(); });
}

bool Connection::HasHeard(size_t side) {
  for (size_t tag = 0; tag < tags(); ++tag) {
    if (model(side, tag).requester_heard() || model(1 - side, tag).responder_heard()) return true;
  }
  return false;
}

bool Connection::DiffersFrom(const Connection& other) const {
  const auto differs = [&](size_t side) {
    const FirstMessage ours = first_sent(side)[0];
    const FirstMessage theirs = other.first_sent(side)[0];
    return ours.msn != theirs.msn || ours.csn != theirs.csn;
  };
  return differs(0) && differs(1);
}

void Connection::OnCame(size_t side, End& end) {
  sides_[side].address = end.qp().address();
  for (size_t tag = 0; tag < tags(); ++tag) {
    end.host().Attach(end.number(), plan_.tag_numbers[tag], model(side, tag), model(1 - side, tag));
    model(1 - side, tag).OnResponderCame();
  }
}

void Connection::Disturb() {
  for (size_t tag = 0; tag < tags(); ++tag) Disturb(tag);
}

void Connection::Disturb(size_t tag) {
  model(0, tag).Disturb();
  model(1, tag).Disturb();
}

void Connection::OnTagLeft(size_t side, size_t tag, bool flushed) {
  model(side, tag).OnRequesterLeft(flushed);
  model(1 - side, tag).OnResponderLeft(flushed);
}

void Connection::OnLeft(size_t side, Host& host, bool flushed) {
  sides_[side].left = true;
  for (size_t tag = 0; tag < tags(); ++tag) {
    if (address(side)) {
      host.Detach(address(side)->qp_number, plan_.tag_numbers[tag]);
    } else {
      model(1 - side, tag).RequireNothingLanded();
    }
    OnTagLeft(side, tag, flushed);
  }
}

void Connection::Watch() {
  for (Side& side : sides_) {
    for (Stream& stream : side.outbound) stream.model().Watch();
  }
}

std::string Connection::Awaited() {
  for (Side& side : sides_) {
    for (Stream& stream : side.outbound) {
      const std::string awaited = stream.model().Awaited();
      if (!awaited.empty()) return stream.model().options().name + " awaits " + awaited;
    }
  }
  return "";
}

}  // namespace metaroce::simulation
