#ifndef METAROCE_LIB_CORE_KNOWN_PLANES_H_
#define METAROCE_LIB_CORE_KNOWN_PLANES_H_

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "metaroce/address.h"

namespace metaroce::internal {

// The planes of the peers that have been met, found by the host of any one. They
// outlast their QPs. Any thread may use it.
class KnownPlanes {
 public:
  void Remember(std::span<const Endpoint> planes) {
    if (planes.size() < 2) return;
    const auto shared = std::make_shared<const std::vector<Endpoint>>(planes.begin(), planes.end());
    const std::lock_guard hold(mutex_);
    for (const Endpoint& plane : planes) by_host_[plane.host] = shared;
    while (by_host_.size() > kMostHosts) by_host_.erase(by_host_.begin());
  }

  std::vector<Endpoint> Of(const Endpoint& peer) const {
    const std::lock_guard hold(mutex_);
    const auto found = by_host_.find(peer.host);
    return found == by_host_.end() ? std::vector<Endpoint>() : *found->second;
  }

 private:
  static constexpr size_t kMostHosts = 1 << 16;

  mutable std::mutex mutex_;
  std::map<decltype(Endpoint::host), std::shared_ptr<const std::vector<Endpoint>>> by_host_;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_KNOWN_PLANES_H_
