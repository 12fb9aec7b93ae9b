// What one port knows of the MAC addresses on its link. It keeps no timer: a request is repeated
// when a packet needs the address, as the engine's retransmissions will.
#ifndef METAROCE_PROVIDERS_DPDK_NEIGHBOURS_H_
#define METAROCE_PROVIDERS_DPDK_NEIGHBOURS_H_

#include <chrono>
#include <cstddef>
#include <map>
#include <optional>

#include "metaroce/time.h"
#include "providers/dpdk/address_resolution.h"

namespace metaroce::dpdk {

class Neighbours {
 public:
  static constexpr size_t kCapacity = 4096;
  static constexpr Duration kAskInterval = std::chrono::milliseconds(100);
  // An older answer stays in use, but is requested again.
  static constexpr Duration kFreshFor = std::chrono::seconds(10);

  struct Found {
    std::optional<MacAddress> mac = {};
    // Whether the caller must send a request now.
    bool ask = false;
  };

  Found Find(Time now, const IpAddress& ip);

  // A station that we never looked for is entered only if its message was `to_us`, and only while
  // half of the table is free, so that unknown peers displace no entry.
  void Learn(Time now, const Station& station, bool to_us);

  size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    std::optional<MacAddress> mac = {};
    Time ask_at = {};
  };

  std::map<IpAddress, Entry> entries_;
};

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_NEIGHBOURS_H_
