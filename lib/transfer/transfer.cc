#include "lib/transfer/transfer.h"

#include <algorithm>
#include <utility>

namespace metaroce::transfer::internal {
namespace {

// Each completion wakes a thread, so runs are long. But each QP gets several, so that the QPs end
// together, and progress shows.
constexpr uint64_t kRunsPerQp = 4;
constexpr uint64_t kMinRunBytes = uint64_t{256} << 10;
constexpr uint64_t kMaxRunBytes = uint64_t{4} << 20;

}  // namespace

Run RunCutter::Next(const Plan& plan, size_t qps) {
  Run run;
  if (!returned_.empty()) {
    run = std::move(returned_.back());
    returned_.pop_back();
    return run;
  }
  const uint64_t limit = std::clamp(plan.bytes() / (kRunsPerQp * qps), kMinRunBytes, kMaxRunBytes);
  while (block_ < plan.blocks().size() && run.bytes < limit &&
         run.blocks.size() < Run::kMaxRequests) {
    const Block& block = plan.blocks()[block_];
    const uint64_t size = std::min(block.size - offset_, limit);
    run.blocks.push_back({block.local + offset_, block.remote + offset_, size});
    run.bytes += size;
    offset_ += size;
    if (offset_ == block.size) {
      ++block_;
      offset_ = 0;
    }
  }
  return run;
}

}  // namespace metaroce::transfer::internal
