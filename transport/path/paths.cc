#include "transport/path/paths.h"

#include <algorithm>
#include <chrono>

namespace metaroce::transport {
namespace {

// Trying a dead plane costs a flow a few timeouts, which this makes a small share of its time.
constexpr Duration kTimeAway = std::chrono::milliseconds(500);

}  // namespace

Paths::Paths(std::span<const Endpoint> peer, uint32_t base, uint8_t traffic_class,
             EntropyCounter& entropy)
    : peer_(peer.begin(), peer.end()),
      entropy_(entropy),
      base_(base % planes()),
      traffic_class_(traffic_class),
      last_answered_(HomeOf(0)) {}

void Paths::AddFlowsThrough(uint32_t flow) {
  while (flows_.size() <= flow) {
    const uint8_t plane = HomeOf(flows_.size());
    flows_.push_back({.entropy = FreshEntropy(plane), .plane = plane});
  }
}

// Other QPs draw on the same counter, so it can come round to a value that this QP still uses.
uint16_t Paths::FreshEntropy(uint8_t plane) {
  const auto in_use = [&](uint16_t entropy) {
    return std::any_of(flows_.begin(), flows_.end(), [&](const Steering& other) {
      return other.plane == plane && other.entropy == entropy;
    });
  };
  uint16_t entropy = entropy_.Next(plane);
  for (uint32_t tries = 0; tries < entropy_.values() && in_use(entropy); ++tries) {
    entropy = entropy_.Next(plane);
  }
  return entropy;
}

void Paths::Steer(uint32_t flow, uint8_t plane) {
  Steering& steering = flows_[flow];
  uint16_t entropy = FreshEntropy(plane);
  // With every value taken, sharing another flow's is better than keeping one that failed.
  if (plane == steering.plane && entropy == steering.entropy) entropy = entropy_.Next(plane);
  steering.plane = plane;
  steering.entropy = entropy;
}

void Paths::ChangeEntropy(uint32_t flow) { Steer(flow, flows_[flow].plane); }

// The plane that answered last is known to work, and differs from moment to moment, which spreads
// the moved flows. Failing that, count downward (§7.5.4) until every plane has had its chance.
void Paths::ChangePlane(uint32_t flow, Time now) {
  const uint8_t from = flows_[flow].plane;
  if (from == HomeOf(flow)) flows_[flow].left_home = now;
  if (last_answered_ == from) last_answered_ = (from + planes() - 1) % planes();
  Steer(flow, last_answered_);
}

void Paths::ConsiderGoingHome(uint32_t flow, Time echoed, Time now) {
  const Time left = flows_[flow].left_home;
  if (echoed < left || now - left > kTimeAway) Steer(flow, HomeOf(flow));
}

}  // namespace metaroce::transport
