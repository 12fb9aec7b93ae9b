#ifndef METAROCE_BASE_NET_RECENT_HOSTS_H_
#define METAROCE_BASE_NET_RECENT_HOSTS_H_

#include <chrono>
#include <cstddef>
#include <map>

#include "metaroce/address.h"
#include "metaroce/time.h"

namespace metaroce {

// The hosts that have sent some kind of packet in the last few minutes. Anyone can claim to be any
// number of hosts, so it starts again when it is full.
class RecentHosts {
 public:
  void Add(Time now, const Endpoint& source) {
    if (heard_at_.size() == kMost && !heard_at_.contains(source.host)) heard_at_.clear();
    heard_at_[source.host] = now;
  }

  bool Has(Time now, const Endpoint& peer) const {
    const auto found = heard_at_.find(peer.host);
    return found != heard_at_.end() && now - found->second < std::chrono::minutes(5);
  }

 private:
  static constexpr size_t kMost = 4096;

  std::map<decltype(Endpoint::host), Time> heard_at_;
};

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_RECENT_HOSTS_H_
