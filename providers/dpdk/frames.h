// The framings of §4.1: the headers that go before a PDU, and the checks on those that arrive.
#ifndef METAROCE_PROVIDERS_DPDK_FRAMES_H_
#define METAROCE_PROVIDERS_DPDK_FRAMES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "metaroce/config.h"
#include "metaroce/provider.h"
#include "providers/dpdk/headers.h"

namespace metaroce::dpdk {

// Without IP, a host is the link-local address that its MAC address stands for (RFC 4291,
// appendix A), and the port is the EtherType.
Endpoint ToEndpoint(const MacAddress& mac, Encapsulation encapsulation);
std::optional<MacAddress> ToMac(const IpAddress& host);
std::string ToString(const MacAddress& mac);

uint16_t EtherTypeOf(Encapsulation encapsulation, const IpAddress& host);

enum class Checksums : uint8_t {
  kSoftware,   // The UDP checksum is left at zero on IPv4, as §4.1 allows.
  kOffloaded,  // IPv4's is zero, and UDP's holds the sum of the pseudo-header.
};

// The frames of one port.
class Framer {
 public:
  Framer(Encapsulation encapsulation, const MacAddress& mac, const Endpoint& self);

  const Endpoint& self() const { return self_; }
  size_t header_bytes() const { return header_bytes_; }
  // Where no header gives a length, a receiver could not tell a short PDU from the frame's padding.
  size_t min_pdu() const;

  // Has Unwrap() accept these UDP ports, those of all the device's shards, and not only its own.
  void AcceptUdpPorts(uint32_t first, uint32_t count) {
    first_port_ = first;
    port_count_ = count;
  }

  // Writes the header_bytes() before `pdu`. The route's entropy must be below kSourcePorts.
  void Wrap(std::span<std::byte> pdu, const Route& route, const MacAddress& next_hop,
            Checksums checksums) const;

  // Nothing unless the frame is well formed and for this port. The route's plane is left at 0.
  std::optional<Datagram> Unwrap(std::span<std::byte> frame) const;
  // The port that the frame calls closed, if it is its own host's ICMP answer to a datagram of
  // ours.
  std::optional<Endpoint> ReadClosedPort(std::span<const std::byte> frame) const;

 private:
  void WrapIp(HeaderWriter out, size_t pdu_bytes, const Route& route, Checksums checksums) const;
  std::optional<Datagram> UnwrapIpv4(std::span<std::byte> packet) const;
  std::optional<Datagram> UnwrapIpv6(std::span<std::byte> packet) const;
  std::optional<Datagram> UnwrapUdp(std::span<std::byte> segment, const IpAddress& source,
                                    uint8_t traffic_class) const;

  Encapsulation encapsulation_;
  MacAddress mac_;
  Endpoint self_;
  uint32_t first_port_ = self_.port;
  uint32_t port_count_ = 1;
  uint16_t ether_type_;
  size_t header_bytes_;
};

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_FRAMES_H_
