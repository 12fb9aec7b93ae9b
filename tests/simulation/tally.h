#ifndef METAROCE_TESTS_SIMULATION_TALLY_H_
#define METAROCE_TESTS_SIMULATION_TALLY_H_

#include <array>
#include <cstddef>
#include <cstdint>

namespace metaroce::simulation {

// What can happen only on a device with several shards.
enum class ShardCase : uint8_t {
  // A request on a further shard failed, since a region that all the shards use had been...
  kDeregistered,
  kInvalidated,
  kDeregisteredUnderReceives,
  // A QP completed work through a queue of another shard.
  kReceiveCq,
  kTagCq,
  kSharedReceives,
  // A QP on a further shard...
  kReset,
  kReusedNumber,
  kForwarded,  // ...heard from a peer that sends everything to the first.
  kDrained,
};

inline constexpr std::array kShardCaseNames = {
    "deregistered", "invalidated",   "deregistered under receives",
    "receive CQ",   "tag CQ",        "shared receives",
    "reset",        "reused number", "forwarded",
    "drained"};
static_assert(kShardCaseNames.size() == static_cast<size_t>(ShardCase::kDrained) + 1);

// What the programs did.
struct Tally {
  void Count(ShardCase which) { ++shard_cases[static_cast<size_t>(which)]; }

  uint64_t requests = 0;
  uint64_t doomed = 0;
  uint64_t resets = 0;
  uint64_t restarts = 0;
  std::array<uint64_t, kShardCaseNames.size()> shard_cases = {};
};

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_TALLY_H_
