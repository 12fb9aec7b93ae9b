// What two connection managers tell each other.
//
// The active end sends a request, the passive end a reply or rejection, and the active end a ready
// message. Later either end sends a disconnect, and the other answers with its own. An invalid
// message closes the connection.
//
// Ids for datagrams use UDP. The active end repeats a lookup until an answer with its token comes.
// A lookup's private data is padded to the limit, so that no answer is longer.
//
// With a key, all of them are authenticated and encrypted: see stream.h and datagrams.h. A lookup's
// reason then counts its tries, so that a recorded one gets no answer.
//
// Numbers are big-endian, and unused fields are zero.
//
//   offset  bytes
//        0      4  "MRCM"
//        4      1  version, 1
//        5      1  type
//        6      1  number of backups
//        7      1  length of private_data
//        8      4  qp_number
//       12      4  psn
//       16     16  gid
//       32      8  token, which is random
//       40      2  reason
//       42      1  mtu, with 6 for 8192; the smaller end's is used
//       43      9  responder_resources to uc, a byte each
//       52         backups, each an IPv6 or IPv4-mapped address and a port; then private_data

#ifndef METAROCE_LIB_ADAPTERS_RDMACM_MESSAGE_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_MESSAGE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/net/socket_address.h"

namespace metaroce::cm {

enum class MessageType : uint8_t {
  kRequest = 1,
  kReply,
  kReady,
  kReject,
  kDisconnect,
  kProbe,  // These two travel only on the backup sockets.
  kAlive,
  kLookup,
  kAnswer,  // It refuses the lookup unless its reason is 0.
};

// Whether it can describe the sender's QP.
constexpr bool IsOffer(MessageType type) {
  return type <= MessageType::kReply || type >= MessageType::kLookup;
}

// InfiniBand's numbers, which programs compare an event's status with.
inline constexpr uint16_t kRejectTimeout = 4;
inline constexpr uint16_t kRejectNoListener = 8;
inline constexpr uint16_t kRejectByConsumer = 28;
inline constexpr uint16_t kLookupNoListener = 1;
inline constexpr uint16_t kLookupRejected = 2;
// Our own: the lookup must be sent again, with the `serial` of this answer.
inline constexpr uint16_t kLookupChallenge = 0xffff;

inline constexpr size_t kMaxBackups = 16;
inline constexpr size_t kMaxPrivateData = 196;
inline constexpr uint8_t kMaxRetries = 7;
inline constexpr uint8_t kMaxAckTimeout = 31;
inline constexpr uint32_t kMax24Bits = 0xffffff;

// As much as a program gets on RoCE, whose management datagrams have a fixed size.
constexpr size_t PrivateDataLimit(MessageType type) {
  if (type == MessageType::kRequest) return 56;
  if (type == MessageType::kReply) return kMaxPrivateData;
  if (type == MessageType::kLookup) return 180;
  if (type == MessageType::kAnswer) return 136;
  return type == MessageType::kReject ? 148 : 0;
}

struct Message {
  // The first bytes tell the length of the rest.
  static constexpr size_t kPrefixBytes = 8;
  static constexpr size_t kFixedBytes = 52;
  static constexpr size_t kBackupBytes = 18;

  MessageType type = MessageType::kDisconnect;
  uint32_t qp_number = 0;
  uint32_t psn = 0;  // The first that the sender will use.
  IpAddress gid = {};
  uint64_t token = 0;  // The sender's in a request, reply or lookup, else the receiver's.
  uint16_t reason = 0;
  uint8_t mtu = 0;  // An ibv_mtu.
  uint8_t responder_resources = 0;
  uint8_t initiator_depth = 0;
  uint8_t retry_count = 0;
  uint8_t rnr_retry_count = 0;
  uint8_t ack_timeout = 0;
  uint8_t tos = 0;
  bool flow_control = false;
  bool srq = false;
  bool uc = false;                          // The QP is UC, and not RC.
  std::vector<SocketAddress> backups = {};  // The sender's backup sockets.
  std::vector<uint8_t> private_data = {};
  // It travels only in datagrams under a key, to tell replays. A lookup repeats its port's
  // challenge, and the messages on backup sockets count up.
  uint64_t serial = 0;
};

std::vector<std::byte> Encode(const Message& message);

// The length of the message with this prefix, or 0 if it is not valid.
size_t MessageLength(std::span<const std::byte, Message::kPrefixBytes> prefix);

// Returns whether the bytes are exactly one message, with every field in its range.
bool Decode(std::span<const std::byte> bytes, Message& message);

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_MESSAGE_H_
