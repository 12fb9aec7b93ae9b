// The messages that two ranks send each other on tag 0. Each is a header and a payload.

#ifndef METAROCE_LIB_ADAPTERS_GLOO_MESSAGE_H_
#define METAROCE_LIB_ADAPTERS_GLOO_MESSAGE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "metaroce/buffer.h"

namespace metaroce::gloo_transport {

inline constexpr size_t kHeaderBytes = 47;
// Up to this size a transfer travels inside its first message.
inline constexpr size_t kMaxEagerBytes = 16 << 10;
inline constexpr size_t kMaxMessageBytes = kHeaderBytes + kMaxEagerBytes;

enum class Kind : uint8_t {
  kEager,     // A whole transfer, in the payload.
  kOffer,     // A transfer for the peer to read from `source`.
  kWithdraw,  // The buffer behind an offer has been destroyed.
  kReceipt,   // An offer has been read. It stands in for a last ack that is lost as a rank leaves.
  kCredit,    // Nothing but the count that every message has.
  kStripes,   // The addresses of further queue pairs; see striped_reads.h.
  // The rest are the goodbyes. Their payload begins with StripedReads::ServedCounts().
  kLeave,   // From exit().
  kClose,   // The last message.
  kGiveUp,  // The same, and the rest of the payload is the reason.
};

struct Header {
  Kind kind = Kind::kEager;
  bool bound = false;
  uint32_t id = 0;  // Of an offer.
  uint64_t slot = 0;
  uint64_t offset = 0;  // Within a bound receive buffer.
  RemoteBuffer source = {};
  // The connection fills in these two.
  uint32_t eager_taken = 0;  // A running count of the eager messages that have found a buffer.
  uint8_t shards = 1;        // How many the sender would spread a transfer over.
};

std::array<std::byte, kHeaderBytes> Encode(const Header& header);
Header Decode(std::span<const std::byte, kHeaderBytes> bytes);

}  // namespace metaroce::gloo_transport

#endif  // METAROCE_LIB_ADAPTERS_GLOO_MESSAGE_H_
