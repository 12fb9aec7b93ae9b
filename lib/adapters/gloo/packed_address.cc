//   version (1)  further planes (1)  length (1)  the serialized address, with its first plane alone
//   for each further plane: a mask (3) of the bytes that differ from the plane before, and those
//   padding, and then in the last 4 bytes the id of the rank's cores
//
// That holds any 16 IPv4 planes, and IPv6 ones whose addresses differ in only a few bytes.

#include "lib/adapters/gloo/packed_address.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>

#include "base/big_endian.h"
#include "base/status.h"

namespace metaroce::gloo_transport {
namespace {

// It covers message.h too.
constexpr char kProtocolVersion = 2;
constexpr char kPlanesLeftOut = 0x7f;
constexpr size_t kPrefixBytes = 3;
constexpr size_t kMaskBytes = 3;
constexpr size_t kCoresIdOffset = kPackedAddressBytes - sizeof(uint32_t);

using FlatPlane = std::array<uint8_t, 20>;

FlatPlane Flatten(const Endpoint& plane) {
  FlatPlane flat = {};
  std::copy(plane.host.begin(), plane.host.end(), flat.begin());
  for (size_t i = 0; i < 4; ++i) flat[16 + i] = static_cast<uint8_t>(plane.port >> (8 * i));
  return flat;
}

Endpoint Unflatten(const FlatPlane& flat) {
  Endpoint plane;
  std::copy_n(flat.begin(), plane.host.size(), plane.host.begin());
  for (size_t i = 0; i < 4; ++i) plane.port |= uint32_t{flat[16 + i]} << (8 * i);
  return plane;
}

void AppendDifference(const FlatPlane& before, const FlatPlane& plane, std::string& out) {
  const size_t mask = out.size();
  out.append(kMaskBytes, '\0');
  for (size_t i = 0; i < plane.size(); ++i) {
    if (plane[i] == before[i]) continue;
    out[mask + i / 8] = static_cast<char>(out[mask + i / 8] | 1 << (i % 8));
    out.push_back(static_cast<char>(plane[i]));
  }
}

bool ApplyDifference(std::span<const char>& in, FlatPlane& plane) {
  if (in.size() < kMaskBytes) return false;
  size_t used = kMaskBytes;
  for (size_t i = 0; i < plane.size(); ++i) {
    if ((static_cast<uint8_t>(in[i / 8]) >> (i % 8) & 1) == 0) continue;
    if (used == in.size()) return false;
    plane[i] = static_cast<uint8_t>(in[used++]);
  }
  in = in.subspan(used);
  return true;
}

absl::Status NotOurs() {
  return absl::InvalidArgumentError(
      "the peer's address is not one of this transport; every rank must use CreateGlooDevice(), "
      "of the same release");
}

}  // namespace

std::vector<char> Pack(const Address& address, uint32_t cores_id) {
  Address first = address;
  first.planes.resize(1);
  const std::string head = first.Serialize();
  std::string out = {kProtocolVersion, static_cast<char>(address.planes.size() - 1),
                     static_cast<char>(head.size())};
  out += head;
  for (size_t i = 1; i < address.planes.size(); ++i) {
    AppendDifference(Flatten(address.planes[i - 1]), Flatten(address.planes[i]), out);
  }
  if (out.size() > kCoresIdOffset) out[1] = kPlanesLeftOut;
  out.resize(kPackedAddressBytes);
  BigEndianWriter(reinterpret_cast<std::byte*>(&out[kCoresIdOffset])).Put<uint32_t>(cores_id);
  return {out.begin(), out.end()};
}

absl::StatusOr<UnpackedAddress> Unpack(std::span<const char> bytes) {
  if (bytes.size() != kPackedAddressBytes || bytes[0] != kProtocolVersion) return NotOurs();
  const size_t further = static_cast<uint8_t>(bytes[1]);
  const size_t head = static_cast<uint8_t>(bytes[2]);
  const auto cores_id =
      BigEndianReader(reinterpret_cast<const std::byte*>(&bytes[kCoresIdOffset])).Get<uint32_t>();
  bytes = bytes.first(kCoresIdOffset).subspan(kPrefixBytes);
  if (head > bytes.size()) return NotOurs();
  METAROCE_ASSIGN_OR_RETURN(Address address, Address::Parse({bytes.data(), head}));
  if (further == kPlanesLeftOut) return UnpackedAddress{address, false, cores_id};
  if (address.planes.size() + further > kMaxPlanes) return NotOurs();

  bytes = bytes.subspan(head);
  FlatPlane plane = Flatten(address.planes.back());
  for (size_t i = 0; i < further; ++i) {
    if (!ApplyDifference(bytes, plane)) return NotOurs();
    address.planes.push_back(Unflatten(plane));
  }
  return UnpackedAddress{address, true, cores_id};
}

}  // namespace metaroce::gloo_transport
