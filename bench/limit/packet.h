// The work that a bandwidth limit does for each packet: a CRC and one copy at each end.
#ifndef METAROCE_BENCH_LIMIT_PACKET_H_
#define METAROCE_BENCH_LIMIT_PACKET_H_

#include <isa-l/crc.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "bench/limit/limit.h"

namespace metaroce::bench {

// Room for the headers of a write. Here it holds only the payload's place in the working set.
inline constexpr size_t kLimitHeaderBytes = 44;
inline constexpr size_t kLimitCheckedBytes = kLimitHeaderBytes + kLimitPayloadBytes;
inline constexpr size_t kLimitPacketBytes = kLimitCheckedBytes + sizeof(uint32_t);

inline uint32_t PacketCrc(const std::byte* packet) {
  return crc32_gzip_refl(0, reinterpret_cast<const unsigned char*>(packet), kLimitCheckedBytes);
}

// Takes the payload at `offset`, and moves that on.
inline void BuildPacket(std::span<const std::byte> memory, uint64_t& offset, std::byte* packet) {
  std::memcpy(packet, &offset, sizeof(offset));
  std::memcpy(packet + kLimitHeaderBytes, memory.data() + offset, kLimitPayloadBytes);
  const uint32_t crc = PacketCrc(packet);
  std::memcpy(packet + kLimitCheckedBytes, &crc, sizeof(crc));
  offset += kLimitPayloadBytes;
  if (offset == memory.size()) offset = 0;
}

// False if the packet is damaged.
inline bool PlacePacket(const std::byte* packet, std::span<std::byte> memory) {
  uint64_t offset = 0;
  uint32_t crc = 0;
  std::memcpy(&offset, packet, sizeof(offset));
  std::memcpy(&crc, packet + kLimitCheckedBytes, sizeof(crc));
  if (PacketCrc(packet) != crc || offset > memory.size() - kLimitPayloadBytes) return false;
  std::memcpy(memory.data() + offset, packet + kLimitHeaderBytes, kLimitPayloadBytes);
  return true;
}

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_LIMIT_PACKET_H_
