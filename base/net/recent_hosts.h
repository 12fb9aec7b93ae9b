#ifndef METAROCE_BASE_NET_RECENT_HOSTS_H_
#define METAROCE_BASE_NET_RECENT_HOSTS_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>

#include "metaroce/address.h"
#include "metaroce/time.h"

namespace metaroce {

// Counts some kind of packet by its source, until that has sent none for a few minutes. Anyone can
// claim to be any number of hosts, so it starts again when it is full.
class RecentHosts {
 public:
  // Returns the new count.
  uint64_t Add(Time now, const Endpoint& source) {
    if (hosts_.size() == kMost && !hosts_.contains(source.host)) hosts_.clear();
    return (hosts_[source.host] = {now, Count(now, source) + 1}).count;
  }
  void Remove(const Endpoint& source) { hosts_.erase(source.host); }

  uint64_t Count(Time now, const Endpoint& peer) const {
    const auto found = hosts_.find(peer.host);
    return found != hosts_.end() && now - found->second.latest < std::chrono::minutes(5)
               ? found->second.count
               : 0;
  }

 private:
  static constexpr size_t kMost = 4096;

  struct Heard {
    Time latest;
    uint64_t count = 0;
  };
  std::map<decltype(Endpoint::host), Heard> hosts_;
};

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_RECENT_HOSTS_H_
