// The work that a bandwidth limit does for each packet: one pass at each end, which copies the
// payload and computes the CRC.
#ifndef METAROCE_BENCH_LIMIT_PACKET_H_
#define METAROCE_BENCH_LIMIT_PACKET_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "bench/limit/limit.h"
#include "transport/wire/mcrc.h"

namespace metaroce::bench {

// Room for the headers of a write. Here it holds only the payload's place in the working set.
inline constexpr size_t kLimitHeaderBytes = 48;
inline constexpr size_t kLimitCheckedBytes = kLimitHeaderBytes + kLimitPayloadBytes;
inline constexpr size_t kLimitPacketBytes = kLimitCheckedBytes + sizeof(uint32_t);

// The memory that one end cycles through.
class WorkingSet {
 public:
  explicit WorkingSet(size_t bytes) : memory_(bytes, std::byte{0x5a}) {}

  // Takes the next payload.
  void BuildPacket(std::byte* packet) {
    std::memcpy(packet, &next_, sizeof(next_));
    const uint32_t crc = copy_(packet, kLimitHeaderBytes, &memory_[next_],
                               packet + kLimitHeaderBytes, kLimitPayloadBytes);
    std::memcpy(packet + kLimitCheckedBytes, &crc, sizeof(crc));
    next_ += kLimitPayloadBytes;
    if (next_ == memory_.size()) next_ = 0;
  }

  // False if the packet is damaged. A transport must know that before it stores the payload.
  bool PlacePacket(const std::byte* packet) {
    uint64_t offset = 0;
    uint32_t crc = 0;
    std::memcpy(&offset, packet, sizeof(offset));
    std::memcpy(&crc, packet + kLimitCheckedBytes, sizeof(crc));
    return offset <= memory_.size() - kLimitPayloadBytes &&
           copy_(packet, kLimitHeaderBytes, packet + kLimitHeaderBytes, &memory_[offset],
                 kLimitPayloadBytes) == crc;
  }

 private:
  wire::CopyWithCrc copy_ = wire::WaysToCopyWithCrc().back();
  std::vector<std::byte> memory_;
  uint64_t next_ = 0;
};

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_LIMIT_PACKET_H_
