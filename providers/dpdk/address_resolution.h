// The messages of ARP (RFC 826) and of IPv6 neighbour discovery (RFC 4861), in one form.
#ifndef METAROCE_PROVIDERS_DPDK_ADDRESS_RESOLUTION_H_
#define METAROCE_PROVIDERS_DPDK_ADDRESS_RESOLUTION_H_

#include <cstddef>
#include <optional>
#include <span>

#include "providers/dpdk/headers.h"

namespace metaroce::dpdk {

struct Station {
  MacAddress mac = {};
  IpAddress ip = {};

  friend bool operator==(const Station&, const Station&) = default;
};

struct Resolution {
  bool request = false;
  // Its address is unspecified if it asks in order to find duplicates.
  Station sender = {};
  // The address that a request is about, or the one that a reply goes to.
  IpAddress target = {};

  friend bool operator==(const Resolution&, const Resolution&) = default;
};

// The multicast group in which an IPv6 address is asked for.
Station SolicitedNodes(const IpAddress& ip);

// Each writes a whole frame, of at most 86 bytes, and returns its size.
size_t WriteRequest(const Station& self, const IpAddress& wanted, std::byte* frame);
size_t WriteReply(const Station& self, const Station& asker, std::byte* frame);

// Nothing unless the frame is a well-formed message.
std::optional<Resolution> ReadResolution(std::span<const std::byte> frame);

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_ADDRESS_RESOLUTION_H_
