#ifndef METAROCE_TESTS_SIMULATION_CONNECTION_H_
#define METAROCE_TESTS_SIMULATION_CONNECTION_H_

#include <array>
#include <cstddef>
#include <deque>
#include <optional>
#include <string>

#include "metaroce/metaroce.h"
#include "tests/simulation/end.h"
#include "tests/simulation/stream.h"
#include "tests/simulation/world.h"

namespace metaroce::simulation {

// One connection of a Pair, as its programs intend it: the numbers that they agreed on, and a
// Stream for each direction of each tag. Each end connects and resets at its own time, and one may
// have reset before the other connects.
class Connection {
 public:
  // Its numbers are new, near those of `previous`, or the same.
  Connection(World& world, const std::string& name, const PairPlan& plan,
             const std::array<End, 2>& ends, const Connection* previous);

  Stream& outbound(size_t side, size_t tag) { return sides_[side].outbound[tag]; }
  const FirstMessages& first_sent(size_t side) const { return sides_[side].first_sent; }
  // Valid once that end has connected.
  const std::optional<Address>& address(size_t side) const { return sides_[side].address; }
  bool has_left(size_t side) const { return sides_[side].left; }
  bool over() const { return has_left(0) && has_left(1); }

  bool HasRequests();
  bool ExpectsCompletion(size_t side);
  // Whether that end is sure to have had data, or an ack of it.
  bool HasHeard(size_t side);
  // Whether the two begin differently in each direction, so that even a NIC would tell them apart.
  bool DiffersFrom(const Connection& other) const;

  void OnCame(size_t side, End& end);
  void Disturb();
  void Disturb(size_t tag);
  // As in Model.
  void OnTagLeft(size_t side, size_t tag, bool flushed);
  void OnLeft(size_t side, Host& host, bool flushed);

  void Watch();
  // What has yet to happen; empty if nothing.
  std::string Awaited();

 private:
  struct Side {
    FirstMessages first_sent = {};
    std::deque<Stream> outbound = {};
    std::optional<Address> address = {};
    bool left = false;
  };

  Model& model(size_t side, size_t tag) { return outbound(side, tag).model(); }
  size_t tags() const { return plan_.tag_numbers.size(); }

  const PairPlan& plan_;
  std::array<Side, 2> sides_;
};

// As the PSN of a verbs program gives them (§10.3).
FirstMessages DrawFirstMessages(Dice& dice, size_t tags);

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_CONNECTION_H_
