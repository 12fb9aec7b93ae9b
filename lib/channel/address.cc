// The binary form of an Address, in network order:
//
//   "MA" (2)  version (1)  provider length (1)  plane count (1)
//   QP number (4)  MTU (4)  first MSN (2)  first CSN (2)  receive capacity (4)
//   max responses (2)  flags (1)
//   provider
//   for each plane: host (16)  port (4)
//   if its flag is set: wire number (4)  device (8)
//   if its flag is set: max payload (2)
//   if its flag is set: two key ids, or one and 0 (8)
//
// The flags, from bit 0, are declares_padding, holds_writes, marks_solicited and those three.
// A later release may append fields, which this one ignores. Any other change takes a new version.

#include "metaroce/address.h"

#include <algorithm>
#include <bit>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/big_endian.h"
#include "base/net/key_ids.h"
#include "base/status.h"

namespace metaroce {
namespace {

constexpr uint16_t kMagic = 0x4d41;
constexpr uint8_t kVersion = 1;
constexpr size_t kFixedBytes = 24;
constexpr size_t kPlaneBytes = 20;
constexpr size_t kIdentityBytes = 12;
constexpr uint8_t kHasIdentity = 8;
constexpr uint8_t kHasMaxPayload = 16;
constexpr uint8_t kHasKeys = 32;

constexpr size_t kMaxProviderBytes = 64;
constexpr uint32_t kMaxQpNumber = (1U << 24) - 1;
constexpr uint32_t kMinMtu = 256;
constexpr uint32_t kMaxMtu = 8192;

constexpr size_t SerializedSize(size_t provider_bytes, size_t planes, uint8_t flags) {
  return kFixedBytes + provider_bytes + planes * kPlaneBytes +
         ((flags & kHasIdentity) != 0 ? kIdentityBytes : 0) +
         ((flags & kHasMaxPayload) != 0 ? sizeof(uint16_t) : 0) +
         ((flags & kHasKeys) != 0 ? kKeyIdsBytes : 0);
}

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat("not a valid metaroce address: ", parts...));
}

absl::Status Check(const Address& address) {
  const std::string& provider = address.provider;
  if (provider.empty() || provider.size() > kMaxProviderBytes ||
      !std::all_of(provider.begin(), provider.end(), absl::ascii_isgraph)) {
    return Invalid("its provider is not a name of 1 to ", kMaxProviderBytes, " characters");
  }
  if (address.planes.empty() || address.planes.size() > kMaxPlanes) {
    return Invalid("it has ", address.planes.size(), " planes, not 1 to ", kMaxPlanes);
  }
  if (address.qp_number > kMaxQpNumber) {
    return Invalid("its QP number, ", address.qp_number, ", has more than 24 bits");
  }
  if (address.mtu < kMinMtu || address.mtu > kMaxMtu || !std::has_single_bit(address.mtu)) {
    return Invalid("its MTU, ", address.mtu, ", is not a power of two from ", kMinMtu, " to ",
                   kMaxMtu);
  }
  return absl::OkStatus();
}

}  // namespace

std::string Address::Serialize() const {
  // A count that does not fit its byte is cut to one that Parse() still refuses.
  const size_t provider_bytes = std::min<size_t>(provider.size(), UINT8_MAX);
  const size_t plane_count = std::min<size_t>(planes.size(), UINT8_MAX);

  const bool identity = wire_number != 0 || device != 0;
  const bool has_max_payload = max_payload != 0 && max_payload <= UINT16_MAX;
  const uint8_t flags = (declares_padding ? 1 : 0) | (holds_writes ? 2 : 0) |
                        (marks_solicited ? 4 : 0) | (identity ? kHasIdentity : 0) |
                        (has_max_payload ? kHasMaxPayload : 0) |
                        (psp_key_ids.empty() ? 0 : kHasKeys);
  std::string bytes(SerializedSize(provider_bytes, plane_count, flags), '\0');
  BigEndianWriter out(reinterpret_cast<std::byte*>(bytes.data()));
  out.Put<uint16_t>(kMagic);
  out.Put<uint8_t>(kVersion);
  out.Put<uint8_t>(provider_bytes);
  out.Put<uint8_t>(plane_count);
  out.Put<uint32_t>(qp_number);
  out.Put<uint32_t>(mtu);
  out.Put<uint16_t>(first_msn);
  out.Put<uint16_t>(first_csn);
  out.Put<uint32_t>(receive_capacity);
  out.Put<uint16_t>(max_responses);
  out.Put<uint8_t>(flags);
  for (size_t i = 0; i < provider_bytes; ++i) out.Put<uint8_t>(provider[i]);
  for (size_t i = 0; i < plane_count; ++i) {
    out.PutBytes(planes[i].host);
    out.Put<uint32_t>(planes[i].port);
  }
  if (identity) {
    out.Put<uint32_t>(wire_number);
    out.Put<uint64_t>(device);
  }
  if (has_max_payload) out.Put<uint16_t>(max_payload);
  if (!psp_key_ids.empty()) PutKeyIds(psp_key_ids, out);
  return bytes;
}

absl::StatusOr<Address> Address::Parse(std::string_view bytes) {
  BigEndianReader in(reinterpret_cast<const std::byte*>(bytes.data()));
  if (bytes.size() < kFixedBytes || in.Get<uint16_t>() != kMagic) {
    return Invalid("these ", bytes.size(), " bytes are not what Address::Serialize() gives");
  }
  if (const int version = in.Get<uint8_t>(); version != kVersion) {
    return Invalid("it has version ", version, ", and this release reads version ", int{kVersion},
                   "; run the same release at both ends");
  }
  Address address;
  address.provider.resize(in.Get<uint8_t>());
  address.planes.resize(in.Get<uint8_t>());
  address.qp_number = in.Get<uint32_t>();
  address.mtu = in.Get<uint32_t>();
  address.first_msn = in.Get<uint16_t>();
  address.first_csn = in.Get<uint16_t>();
  address.receive_capacity = in.Get<uint32_t>();
  address.max_responses = in.Get<uint16_t>();
  const auto flags = in.Get<uint8_t>();
  const bool identity = (flags & kHasIdentity) != 0;
  const bool has_max_payload = (flags & kHasMaxPayload) != 0;
  const size_t size = SerializedSize(address.provider.size(), address.planes.size(), flags);
  if (bytes.size() < size)
    return Invalid("it is cut short, at ", bytes.size(), " of ", size, " bytes");

  address.declares_padding = (flags & 1) != 0;
  address.holds_writes = (flags & 2) != 0;
  address.marks_solicited = (flags & 4) != 0;
  for (char& letter : address.provider) letter = static_cast<char>(in.Get<uint8_t>());
  for (Endpoint& plane : address.planes) {
    in.GetBytes(plane.host);
    plane.port = in.Get<uint32_t>();
  }
  if (identity) {
    address.wire_number = in.Get<uint32_t>();
    address.device = in.Get<uint64_t>();
  }
  if (has_max_payload) address.max_payload = in.Get<uint16_t>();
  if ((flags & kHasKeys) != 0) address.psp_key_ids = GetKeyIds(in);
  METAROCE_RETURN_IF_ERROR(Check(address));
  return address;
}

}  // namespace metaroce
