// The parts of Ethernet and IP that data frames and address resolution have in common.
#ifndef METAROCE_PROVIDERS_DPDK_HEADERS_H_
#define METAROCE_PROVIDERS_DPDK_HEADERS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "base/big_endian.h"
#include "base/net/ip_address.h"
#include "base/net/outer_frame.h"

namespace metaroce::dpdk {

using MacAddress = std::array<uint8_t, 6>;

// Without the frame check sequence.
inline constexpr size_t kMinFrameBytes = 60;

// For what is compared in each frame, since operator== would be a call.
template <size_t kBytes>
bool SameAddress(const std::array<uint8_t, kBytes>& a, const std::array<uint8_t, kBytes>& b) {
  return std::memcmp(a.data(), b.data(), kBytes) == 0;
}

inline bool IsStation(const MacAddress& mac) {
  return (mac[0] & 1) == 0 && !SameAddress(mac, MacAddress{});
}

class HeaderWriter : public BigEndianWriter {
 public:
  using BigEndianWriter::BigEndianWriter;

  void PutIpv4(const IpAddress& address) { PutBytes(std::span(address).last<4>()); }
  void PutEthernet(const MacAddress& to, const MacAddress& from, uint16_t type) {
    PutBytes(to);
    PutBytes(from);
    Put<uint16_t>(type);
  }
};

class HeaderReader : public BigEndianReader {
 public:
  using BigEndianReader::BigEndianReader;

  MacAddress GetMac() { return GetLast<6>(MacAddress{}); }
  IpAddress GetIpv4() { return GetLast<4>(kAnyIpv4); }
  IpAddress GetIpv6() { return GetLast<16>(kAnyIpv6); }

 private:
  template <size_t Bytes, typename Array>
  Array GetLast(Array array) {
    GetBytes(std::span(array).template last<Bytes>());
    return array;
  }
};

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_HEADERS_H_
