// A queue pair's address in the 192 bytes that Gloo allows. Serialized, 16 planes take 347.

#ifndef METAROCE_LIB_ADAPTERS_GLOO_PACKED_ADDRESS_H_
#define METAROCE_LIB_ADAPTERS_GLOO_PACKED_ADDRESS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "metaroce/address.h"

namespace metaroce::gloo_transport {

// Always this long, since Gloo takes a peer's address to be as long as its own.
inline constexpr size_t kPackedAddressBytes = 192;

struct UnpackedAddress {
  Address address = {};
  // If not, it has only the first plane, and both ends must discover the rest.
  bool whole = true;
  uint32_t cores_id = 0;  // Cores::id of its rank.
};

std::vector<char> Pack(const Address& address, uint32_t cores_id = 0);
absl::StatusOr<UnpackedAddress> Unpack(std::span<const char> bytes);

}  // namespace metaroce::gloo_transport

#endif  // METAROCE_LIB_ADAPTERS_GLOO_PACKED_ADDRESS_H_
