#ifndef METAROCE_TESTS_SIMULATION_PAIR_H_
#define METAROCE_TESTS_SIMULATION_PAIR_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <string>
#include <vector>

#include "metaroce/metaroce.h"
#include "tests/simulation/connection.h"
#include "tests/simulation/end.h"
#include "tests/simulation/host.h"
#include "tests/simulation/network_faults.h"
#include "tests/simulation/world.h"

namespace metaroce::simulation {

// Two queue pairs that go through one connection after another. Each end connects, aborts and
// resets at its own time. After a reset it joins the newest connection, or begins a new one if that
// is the one it left, so it may be several ahead of its peer. On the newest connection, a request
// may fail only if the program caused that.
class Pair {
 public:
  Pair(World& world, size_t number, std::deque<Host>& hosts, NetworkFaults& faults);

  End& end(size_t side) { return ends_[side]; }
  size_t tags() const { return plan_.tag_numbers.size(); }

  // Does what is due at the ends that are not paused, and returns whether there was anything.
  bool Advance();

  // These act on the stream that leaves `side`.
  bool PostRequest(size_t side, size_t tag, bool may_fail);
  void Ping(size_t side, size_t tag);
  // Posts no receives for it until then.
  void Starve(size_t side, size_t tag, Time until) { states_[1 - side].starved_until[tag] = until; }
  // Aborts or destroys the tag, or destroys a region that it needs. The other tags must go on.
  void CauseMishap(size_t side, size_t tag);

  bool PostReceives();
  void PostLastRequests();
  // Posts at each end that lacks a working plane or has the wrong MTU, and says what they lack.
  std::string PostWherePathsLack();
  void Watch();

  void BeginReset();
  // Destroys the end on that host, if there is one. Returns its peer, if that is bound to notice.
  const QueuePair* OnProcessEnding(const Host& host);
  // Resets both ends for good.
  void Close();

  // What has yet to happen; empty if nothing.
  std::string Awaited();

 private:
  // Where an end is, and what it does next.
  struct State {
    Connection* connection = nullptr;
    Time connect_at = kNever;
    Time abort_at = kNever;
    Time reset_at = kNever;
    // It resets only once its requests have ended, as they soon must, since its peer has gone.
    bool awaits_failure = false;
    // How often it connects and resets again, without a post, while its peer stays as it is.
    uint32_t false_starts = 0;
    bool false_numbers = false;  // Those connections have numbers of their own.
    Time start_again_at = kNever;
    uint32_t first_requests = 0;  // To post as soon as it has connected.
    std::vector<Time> starved_until = {};
  };

  Tag* PostingTagAt(size_t side, size_t tag);
  Duration DrawLag();
  bool Advance(size_t side);
  void Come(size_t side);
  void Open(size_t side);
  bool MayConnect(size_t side);
  void Connect(size_t side);
  void Follow(size_t side);
  void Collect(size_t side);
  void Announce(size_t side, const char* verb);
  void Leave(size_t side, bool by_reset);
  void PassOver(size_t side, const Connection* except);

  World& world_;
  size_t number_;
  const PairPlan& plan_;
  NetworkFaults& faults_;
  std::array<End, 2> ends_;
  std::array<State, 2> states_;
  std::list<Connection> connections_;  // Oldest first.
  uint64_t connections_begun_ = 0;
};

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_PAIR_H_
