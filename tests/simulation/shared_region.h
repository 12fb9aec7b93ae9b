#ifndef METAROCE_TESTS_SIMULATION_SHARED_REGION_H_
#define METAROCE_TESTS_SIMULATION_SHARED_REGION_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "metaroce/metaroce.h"
#include "tests/simulation/host.h"
#include "tests/simulation/memory.h"
#include "tests/simulation/world.h"

namespace metaroce::simulation {

// A QP on each shard of a responder, whose peers all put the same bytes into one region: by writes,
// or by sends into a shared receive queue. Meanwhile the region is deregistered, or a peer
// invalidates it. Once the responder's program knows that, no shard may store a byte there, and
// each new request must fail.
class SharedRegion {
 public:
  // It takes the hosts and the settings of `plan`, whose second end is the responder.
  SharedRegion(World& world, const PairPlan& plan, std::deque<Host>& hosts);

  bool done() const;

  // Returns whether it did anything.
  bool Act();
  // Returns how many completions there were.
  size_t Collect();

 private:
  // Two connected QPs, with one request at a time. Its ID is the responder's shard.
  struct Peer {
    QueuePair requester;
    QueuePair responder;
    uint32_t posted = 0;
    bool pending = false;
    bool must_fail = false;
    bool failed = false;
  };

  bool sends() const { return kind_ == ShardCase::kDeregisteredUnderReceives; }
  bool Withdraw();
  void OnGone();
  void Post(uint32_t shard);
  void OnRequestCompletion(const Completion& completion);
  void OnReceiveCompletion(const Completion& completion);

  World& world_;
  Host& from_;
  Host& to_;
  ShardCase kind_;
  Bytes contents_;
  BlockPtr source_;
  BlockPtr target_;
  SharedReceiveQueue receives_;
  // One for the requests of all the QPs, and one for their receives.
  CompletionQueue request_cq_;
  CompletionQueue receive_cq_;
  std::vector<Peer> peers_;  // By the responder's shard.
  uint64_t successes_left_;  // Before the region is withdrawn.
  bool withdrawn_ = false;   // From then on a request may fail.
  bool gone_ = false;        // The responder's program knows.
};

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_SHARED_REGION_H_
