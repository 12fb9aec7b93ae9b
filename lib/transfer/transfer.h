#ifndef METAROCE_LIB_TRANSFER_TRANSFER_H_
#define METAROCE_LIB_TRANSFER_TRANSFER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "lib/transfer/batch_state.h"
#include "lib/transfer/data_qps.h"
#include "lib/transfer/plan.h"
#include "lib/transfer/protocol.h"
#include "metaroce/memory_region.h"

namespace metaroce::transfer::internal {

// A peer's buffer as it was described to us.
struct Target {
  Found found;
  // Set once the peer has said that it was withdrawn or replaced.
  absl::Status gone = {};
};

// Cuts a plan into runs.
class RunCutter {
 public:
  bool empty(const Plan& plan) const { return returned_.empty() && block_ == plan.blocks().size(); }
  // There must be one. `qps` is how many will share the work.
  Run Next(const Plan& plan, size_t qps);
  void GiveBack(Run run) { returned_.push_back(std::move(run)); }

 private:
  size_t block_ = 0;
  uint64_t offset_ = 0;  // Into that block.
  std::vector<Run> returned_;
};

// A batch in a TransferQueue.
struct Transfer {
  std::shared_ptr<BatchState> batch = {};
  std::string name = {};  // Empty for a message alone.
  Memory memory = {};
  Plan plan = {};
  std::optional<std::string> notify = {};

  // The rest is the queue's.
  uint64_t number = 0;
  std::optional<MemoryRegion> region = {};
  std::shared_ptr<Target> target = {};  // Null while we ask.
  RunCutter cutter = {};
  size_t runs_out = 0;
  int lookups = 0;
  absl::Status failure = {};
  bool data_ended = false;
};

}  // namespace metaroce::transfer::internal

#endif  // METAROCE_LIB_TRANSFER_TRANSFER_H_
