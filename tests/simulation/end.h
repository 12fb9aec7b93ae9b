#ifndef METAROCE_TESTS_SIMULATION_END_H_
#define METAROCE_TESTS_SIMULATION_END_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "metaroce/metaroce.h"
#include "tests/simulation/host.h"
#include "tests/simulation/world.h"

namespace metaroce::simulation {

// The first MSN and CSN of each tag, by its index.
using FirstMessages = std::vector<FirstMessage>;

// What an address says of a queue pair that has none of our extensions.
Address AsForeign(Address address);

// One queue pair and its tags, which are created, connected and destroyed as the plan says.
class End {
 public:
  End(World& world, const PairPlan& pair, size_t side, Host& host);

  Host& host() const { return host_; }
  const EndPlan& plan() const { return plan_; }
  QueuePair& qp() { return *qp_; }
  uint32_t number() const { return *number_; }
  bool connected() const { return connected_; }
  // Null while the program cannot use it.
  Tag* TagAt(size_t tag);

  // Begins a connection. The numbers count only for Renewal::kVerbs.
  void Open(const FirstMessages& sent, const FirstMessages& received);
  // Returns whether any was due.
  bool CreateTags();
  void Connect(const Address& peer);
  void Discover(Contact peer);

  // These two may come at any time, and must harm no transfer.
  void Report();
  void Adjust();

  void DestroyTag(size_t tag);
  // Each ends the connection.
  void Reset();
  void Destroy();

 private:
  CompletionQueue& SendCqOf(size_t tag) const { return host_.cq(plan_.tags[tag].send_shard); }
  QueuePairOptions OptionsOf(size_t tag) const;

  World& world_;
  const PairPlan& pair_;
  const EndPlan& plan_;
  Host& host_;
  std::optional<QueuePair> qp_;
  std::optional<uint32_t> number_;
  // These go by index, so the first of each stays unused.
  std::vector<std::optional<Tag>> further_tags_;
  std::vector<Time> create_at_;
  FirstMessages sent_;
  FirstMessages received_;
  bool open_ = false;
  bool connected_ = false;
};

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_END_H_
