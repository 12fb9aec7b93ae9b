// Keeps a run within the memory that the process can have. What is certain to be needed is judged
// beforehand. The rest, such as the packets in flight, is watched as it grows.

#ifndef METAROCE_LIB_SIM_SCENARIO_FOOTPRINT_H_
#define METAROCE_LIB_SIM_SCENARIO_FOOTPRINT_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/process/memory.h"
#include "lib/sim/scenario/plan.h"
#include "lib/sim/scenario/scenario.h"
#include "metaroce/time.h"

namespace metaroce::scenario {

inline constexpr uint32_t kDepth = 16384;
// Each stream can always have this many messages on their way. The other slots are for any.
inline constexpr size_t kOwnSlots = 2;

struct PoolSize {
  size_t slots = 0;
  size_t slot_bytes = 0;
};

// The pool of messages: Scenario::memory, or less if no more is needed or `room` has no more.
// Fails if the run cannot fit.
absl::StatusOr<PoolSize> FitRun(const Scenario& scenario, const std::vector<StreamPlan>& plans,
                                const MemoryRoom& room = RoomWithSpareHeap());

class MemoryWatch {
 public:
  explicit MemoryWatch(std::function<MemoryRoom()> read = [] { return ReadMemoryRoom(); });

  // Whether the run must stop. It is cheap enough for every step.
  bool Exhausted() { return (++calls_ % kCallsPerLook == 0 && Look()) || !status_.ok(); }
  const absl::Status& status() const { return status_; }

 private:
  static constexpr uint32_t kCallsPerLook = 16;

  bool Look();

  std::function<MemoryRoom()> read_;
  uint64_t left_;
  uint64_t reserve_;
  Time next_read_ = {};
  uint32_t calls_ = 0;
  absl::Status status_;
};

}  // namespace metaroce::scenario

#endif  // METAROCE_LIB_SIM_SCENARIO_FOOTPRINT_H_
