// How the devices on one address divide the source ports of §7.1, without knowing of each other.
//
//   49152 to 51199   Left to other programs, since the kernel's ephemeral ports overlap the range.
//   51200 to 57343   For whichever shard asks first.
//   57344 to 65535   32 for each of the 256 shards that an address may have.

#ifndef METAROCE_PROVIDERS_UDP_PORT_PLAN_H_
#define METAROCE_PROVIDERS_UDP_PORT_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <vector>

namespace metaroce::udp {

class PortPlan {
 public:
  // For the shard that listens on `port`, which is one of the 256 from `udp_port`.
  PortPlan(uint32_t udp_port, uint32_t port) : udp_port_(udp_port), port_(port) {}

  // The ports for an entropy value, best first. A value asks for the same port each time, so a flow
  // finds its path again after a pause. Consecutive values get ports that are consecutive modulo
  // 128, which select distinct sockets for the peer's acks (§7.1.1).
  std::vector<uint16_t> Candidates(size_t value) const;

 private:
  uint32_t udp_port_;
  uint32_t port_;
};

}  // namespace metaroce::udp

#endif  // METAROCE_PROVIDERS_UDP_PORT_PLAN_H_
