#ifndef METAROCE_TESTS_SIMULATION_OVERLAPS_H_
#define METAROCE_TESTS_SIMULATION_OVERLAPS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "metaroce/metaroce.h"
#include "tests/simulation/host.h"
#include "tests/simulation/memory.h"
#include "tests/simulation/world.h"

namespace metaroce::simulation {

// A pair of QPs under rc_ordering whose requests all aim at one small block: one of the
// responder's, or else one of the requester's that they read into. Once a message has landed, each
// of its bytes is its own or that of a later one, and never that of an earlier.
class Overlaps {
 public:
  // It takes the hosts and the settings of `plan`.
  Overlaps(World& world, const PairPlan& plan, std::deque<Host>& hosts);

  bool done() const { return left_ == 0 && pending_.empty() && receives_ == 0; }

  // Returns whether it posted anything.
  bool Act();
  // Returns how many completions there were.
  size_t Collect();

 private:
  struct Access {
    uint64_t id = 0;
    Operation operation = Operation::kWrite;
    size_t offset = 0;
    std::vector<std::byte> bytes = {};  // What is there once it has had its turn.
    BlockPtr other = {};                // Where its bytes come from or go to.
    uint64_t original = 0;              // Of an atomic.
  };
  struct Side {
    Host& host;
    CompletionQueue cq;
    QueuePair qp;
  };

  static Side Open(Host& host, const EndPlan& plan);
  Access Draw();
  void Post();
  void OnLanded(uint64_t id);
  void OnCompleted(const Completion& completion);
  void Require(Bytes found, Bytes expected, size_t offset, uint64_t id);

  World& world_;
  bool foreign_;
  bool reads_into_target_;
  std::array<Side, 2> sides_;  // The requester, and the responder.
  BlockPtr target_;
  // What the target holds after the messages that have landed, and after all that were posted.
  std::vector<std::byte> landed_;
  std::vector<std::byte> posted_;
  std::deque<Access> pending_;
  std::deque<std::pair<uint64_t, LocalBuffer>> receives_to_post_;
  uint32_t left_;
  uint64_t next_id_ = 0;
  uint64_t first_not_landed_ = 0;
  size_t receives_ = 0;  // That have yet to complete.
};

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_OVERLAPS_H_
