#include "providers/dpdk/neighbours.h"

#include <algorithm>

namespace metaroce::dpdk {

Neighbours::Found Neighbours::Find(Time now, const IpAddress& ip) {
  auto entry = entries_.find(ip);
  if (entry == entries_.end()) {
    if (entries_.size() == kCapacity) {
      // An entry in use is renewed, so the longest overdue is one that nobody needs.
      entries_.erase(std::min_element(entries_.begin(), entries_.end(), [](auto& a, auto& b) {
        return a.second.ask_at < b.second.ask_at;
      }));
    }
    entry = entries_.emplace(ip, Entry{.ask_at = now}).first;
  }
  const bool ask = now >= entry->second.ask_at;
  if (ask) entry->second.ask_at = now + kAskInterval;
  return {entry->second.mac, ask};
}

void Neighbours::Learn(Time now, const Station& station, bool to_us) {
  if (!IsUnicast(station.ip)) return;
  if (entries_.contains(station.ip) || (to_us && entries_.size() < kCapacity / 2)) {
    entries_[station.ip] = {station.mac, now + kFreshFor};
  }
}

}  // namespace metaroce::dpdk
