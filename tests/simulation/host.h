#ifndef METAROCE_TESTS_SIMULATION_HOST_H_
#define METAROCE_TESTS_SIMULATION_HOST_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "metaroce/metaroce.h"
#include "metaroce/sim.h"
#include "tests/simulation/dice.h"
#include "tests/simulation/journal.h"
#include "tests/simulation/memory.h"
#include "tests/simulation/model.h"
#include "tests/simulation/scenario.h"
#include "tests/simulation/tally.h"

namespace metaroce::simulation {

// The instance number in a QP number. A Host's shard n has instance n.
inline uint32_t ShardOf(uint32_t qp_number) { return qp_number >> 16; }

// A device and the program on it, which hands each completion to the model of its stream.
class Host {
 public:
  Host(SimNetwork& network, size_t number, const Scenario& scenario, Journal& journal, Tally& tally,
       uint64_t seed);

  size_t number() const { return number_; }
  Device& device() { return process_->device; }
  ProtectionDomain& domain() { return process_->domain; }
  uint32_t shards() const { return scenario_.shards[number_]; }
  CompletionQueue& cq(uint32_t shard) { return process_->cqs[shard]; }
  SharedReceiveQueue& shared_queue() { return process_->shared_queue; }
  Receives& shared_receives() { return shared_receives_; }

  BlockPtr NewBlock(size_t size, size_t pieces, Dice& dice);

  // Ends the process, whose QPs must have been destroyed. Only Restart() may follow.
  void Stop(Dice& dice, Graveyard& graveyard);
  // Starts another at the same addresses.
  void Restart() { Start(true); }

  // A paused program makes no calls.
  bool paused() const { return paused_until_ != kNever; }
  void PauseUntil(Time time);
  void ResumeIfDue();

  void Attach(uint32_t qp_number, uint8_t tag, Model& outbound, Model& inbound);
  void Detach(uint32_t qp_number, uint8_t tag) { tags_.erase({qp_number, tag}); }
  // For a QP that has no model, and whose tag is meant to fail.
  void AllowTagError(uint32_t qp_number) { may_fail_.insert(qp_number); }

  // Returns how many completions there were.
  size_t Collect();
  void CollectEvents();
  // Takes the device's reports. No counter may have fallen.
  void Report();

  // Refills the shared queue, whose bounded pool must never deadlock (§3.4.1).
  void PostSharedReceives(Dice& dice);
  // Call after the last reset. Checks that every receive taken from the shared queue has completed,
  // and that no other was written.
  void CloseSharedQueue(Dice& dice, Graveyard& graveyard);

 private:
  struct Streams {
    Model* outbound = nullptr;
    Model* inbound = nullptr;
  };

  struct Process {
    Device device;
    ProtectionDomain domain;
    std::vector<CompletionQueue> cqs;  // One on each shard.
    SharedReceiveQueue shared_queue;
    std::vector<std::weak_ptr<Block>> blocks = {};  // Kept only if it may be restarted.
  };

  void Start(bool again);
  const Streams* Find(uint32_t qp_number, uint8_t tag);
  size_t Collect(uint32_t shard);
  void CountShardCases(const Completion& completion, uint32_t cq_shard, const Model& model);
  void OnPortEvent(const AsyncEvent& event);

  SimNetwork& network_;
  size_t number_;
  const Scenario& scenario_;
  const WorkPlan& plan_;
  Journal& journal_;
  Tally& tally_;
  uint64_t seed_;
  std::optional<Process> process_;
  Receives shared_receives_;
  std::map<std::pair<uint32_t, uint8_t>, Streams> tags_;
  std::set<uint32_t> may_fail_;
  std::optional<uint32_t> shard_of_shared_receive_;  // Of the latest to succeed.
  std::array<Completion, 16> batch_;
  Counters reported_;
  Time paused_until_ = kNever;
  std::array<bool, kMaxPlanes> port_down_ = {};  // As the events have it.
};

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_HOST_H_
