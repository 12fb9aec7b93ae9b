#include "tools/check/batch.h"

#include <algorithm>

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

}  // namespace metaroce::check
