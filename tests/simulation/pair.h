#ifndef METAROCE_TESTS_SIMULATION_PAIR_H_
#define METAROCE_TESTS_SIMULATION_PAIR_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "metaroce/metaroce.h"
#include "tests/simulation/host.h"
#include "tests/simulation/stream.h"
#include "tests/simulation/world.h"

namespace metaroce::simulation {

// Two queue pairs through one connection after another. Each end connects, creates its tags, aborts
// and resets in its own time, and once both have reset the next connection begins.
class Pair {
 public:
  Pair(World& world, size_t number, std::deque<Host>& hosts);

  const Address& address(size_t side) const { return ends_[side].address; }
  size_t tags() const { return plan_.tag_numbers.size(); }

  // Does what is due at the ends that are not paused, and returns whether there was anything.
  bool Advance();

  // These act on the stream that leaves `side`.
  bool PostRequest(size_t side, size_t tag, bool may_fail);
  void Ping(size_t side, size_t tag);
  // Posts no receives for it until then.
  void Starve(size_t side, size_t tag, Time until) { ends_[1 - side].starved_until[tag] = until; }

  bool PostReceives();
  void PostLastRequests();
  void Watch();

  void BeginReset();
  // Resets both ends for good.
  void Close();

  // What has yet to happen; empty if nothing.
  std::string Awaited();

 private:
  struct End {
    Host& host;
    const EndPlan& plan;
    QueuePair qp;
    std::vector<std::optional<Tag>> further_tags = {};  // By index, so the first stays empty.
    std::vector<Time> starved_until = {};
    Address address = {};
    std::deque<Stream> outbound = {};
    Time connect_at = kNever;  // It has connected if there is none.
    Time abort_at = kNever;
    Time reset_at = kNever;
    bool was_reset = false;
  };

  static End OpenEnd(Host& host, const EndPlan& plan);
  // Null while the program cannot use it.
  Tag* TagAt(size_t side, size_t tag);
  Tag* ConnectedTagAt(size_t side, size_t tag);
  void BeginConnection();
  void EndConnection();
  bool Advance(size_t side);
  void Disturb(size_t side, const char* verb);
  void Reset(size_t side);

  World& world_;
  size_t number_;
  const PairPlan& plan_;
  std::array<End, 2> ends_;
  bool resetting_ = false;
};

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_PAIR_H_
