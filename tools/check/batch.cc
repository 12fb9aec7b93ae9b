#include "tools/check/batch.h"

#include <algorithm>
#include <array>

#include "base/big_endian.h"
#include "base/net/psp_header.h"
#include "transport/wire/opcodes.h"

namespace metaroce::check {
namespace {

constexpr size_t kLeastPdu = wire::kBaseHeaderBytes + wire::kMcrcBytes;
// More than any link's MTU.
constexpr size_t kLargestSegment = 16384;

bool HasValidMcrc(Bytes pdu) { return pdu.size() >= kLeastPdu && wire::HasRightMcrc(pdu); }

}  // namespace

bool StartsLikePdu(Bytes bytes) {
  return bytes.size() >= 3 && wire::IsMetaRoce(static_cast<wire::Opcode>(bytes[0])) &&
         (bytes[2] >> 4) == std::byte{0};
}

std::optional<size_t> FindSegmentSize(Bytes datagram) {
  if (HasValidMcrc(datagram)) return datagram.size();
  for (size_t size = kLeastPdu; size < datagram.size() && size <= kLargestSegment; ++size) {
    // Either of the first two may be the damaged one.
    const Bytes second = datagram.subspan(size, std::min(size, datagram.size() - size));
    const bool boundary =
        StartsLikePdu(second) || (size % 4 == 0 && second.size() >= kLeastPdu &&
                                  std::ranges::equal(second.subspan(4, 8), datagram.subspan(4, 8)));
    if (boundary && (HasValidMcrc(datagram.first(size)) || HasValidMcrc(second))) return size;
  }
  return std::nullopt;
}

bool StartsLikePsp(Bytes bytes) {
  // The snap length may have left less than a whole packet.
  std::array<std::byte, kPspOverheadBytes> start = {};
  std::ranges::copy(bytes.first(std::min<size_t>(4, bytes.size())), start.begin());
  return PspHeader::Read(start).has_value();
}

uint32_t SpiOf(Bytes packet) {
  return packet.size() < 8 ? 0 : BigEndianReader(packet.data() + 4).Get<uint32_t>();
}

size_t FindPspSegmentSize(Bytes datagram) {
  for (size_t size = kPspOverheadBytes;
       size + kPspOverheadBytes <= datagram.size() && size <= kLargestSegment; size += 4) {
    const Bytes rest = datagram.subspan(size);
    // The SPI and the high half of the IV seldom change, and show a header whose start is damaged.
    if (std::ranges::equal(rest.subspan(4, 8), datagram.subspan(4, 8))) return size;
    if (StartsLikePsp(rest) && (SpiOf(rest) == SpiOf(datagram) || rest.size() <= size ||
                                StartsLikePsp(rest.subspan(size)))) {
      return size;
    }
  }
  return datagram.size();
}

}  // namespace metaroce::check
