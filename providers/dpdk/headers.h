// The parts of Ethernet and IP that data frames and address resolution have in common.
#ifndef METAROCE_PROVIDERS_DPDK_HEADERS_H_
#define METAROCE_PROVIDERS_DPDK_HEADERS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "base/big_endian.h"
#include "providers/udp/ip_address.h"

namespace metaroce::dpdk {

using udp::IpAddress;
using MacAddress = std::array<uint8_t, 6>;

inline constexpr size_t kEthernetHeaderBytes = 14;
inline constexpr size_t kIpv6HeaderBytes = 40;
// Without the frame check sequence.
inline constexpr size_t kMinFrameBytes = 60;

inline constexpr uint16_t kEtherTypeIpv4 = 0x0800;
inline constexpr uint16_t kEtherTypeArp = 0x0806;
inline constexpr uint16_t kEtherTypeIpv6 = 0x86dd;
// The specification assigns neither. These are the values of Meta's implementation.
inline constexpr uint16_t kEtherTypeDirect = 0x88b6;
inline constexpr uint16_t kEtherTypeEsun = 0xfc0e;

inline bool IsStation(const MacAddress& mac) { return (mac[0] & 1) == 0 && mac != MacAddress{}; }

class HeaderWriter : public BigEndianWriter {
 public:
  using BigEndianWriter::BigEndianWriter;

  void PutBytes(std::span<const uint8_t> bytes) {
    std::memcpy(position(), bytes.data(), bytes.size());
    *this = HeaderWriter(position() + bytes.size());
  }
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
  IpAddress GetIpv4() { return GetLast<4>(udp::kAnyIpv4); }
  IpAddress GetIpv6() { return GetLast<16>(udp::kAnyIpv6); }

 private:
  template <size_t Bytes, typename Array>
  Array GetLast(Array array) {
    std::memcpy(array.data() + array.size() - Bytes, position(), Bytes);
    Skip(Bytes);
    return array;
  }
};

// The ones' complement sum of `bytes` and `start` (RFC 1071). A checksum is its complement.
inline uint16_t OnesSum(std::span<const std::byte> bytes, uint32_t start = 0) {
  // The sum of swapped words is the swapped sum, so words are added as they lie in memory.
  uint64_t sum = SwapIfLittleEndian(start);
  const size_t words = bytes.size() / 4;
  for (size_t i = 0; i < words; ++i) {
    uint32_t word = 0;
    std::memcpy(&word, bytes.data() + 4 * i, 4);
    sum += word;
  }
  uint32_t rest = 0;
  std::memcpy(&rest, bytes.data() + 4 * words, bytes.size() % 4);
  sum += rest;
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return SwapIfLittleEndian(static_cast<uint16_t>(sum));
}

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_HEADERS_H_
