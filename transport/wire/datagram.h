// The datagram and its receipt, two control messages of our own (§8.7), carry what verbs calls UD.
// The base header has the two QP numbers and flow 0. The response ID is 0. The timestamp is the
// time of sending, which a receipt echoes. The data of a datagram is:
//
//   stream      32 bits   a random number for all that one QP sends to another on one plane
//   sequence    32 bits   counts the stream's datagrams
//   Q_Key       32 bits
//   immediate   32 bits
//   length      16 bits   of the message, which follows
//   behind       8 bits   how many earlier datagrams the sender may still send again
//   flags        8 bits   1: it has an immediate; 2: it is solicited; 4: it wants a receipt
//
// That of a receipt is:
//
//   stream      32 bits
//   next        32 bits   the first datagram that has been neither delivered nor dropped
//   capacity    16 bits   how many full packets can wait for the receiver; 0 if there is no limit
//   flags        8 bits   1: a later datagram than `next` has come, and was discarded
//   reserved     8 bits

#ifndef METAROCE_TRANSPORT_WIRE_DATAGRAM_H_
#define METAROCE_TRANSPORT_WIRE_DATAGRAM_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "transport/wire/packets.h"

namespace metaroce::wire {

inline constexpr size_t kDatagramHeaderBytes = 20;
inline constexpr size_t kReceiptBytes = 12;

struct DatagramHeader {
  uint32_t stream = 0;
  uint32_t sequence = 0;
  uint32_t q_key = 0;
  std::optional<uint32_t> immediate = {};
  uint16_t length = 0;
  uint8_t behind = 0;
  bool solicited = false;
  bool wants_receipt = false;

  friend bool operator==(const DatagramHeader&, const DatagramHeader&) = default;
};

struct Receipt {
  uint32_t stream = 0;
  uint32_t next = 0;
  uint16_t capacity = 0;
  bool gap = false;

  friend bool operator==(const Receipt&, const Receipt&) = default;
};

void EncodeDatagramHeader(const DatagramHeader& header,
                          std::span<std::byte, kDatagramHeaderBytes> out);
std::array<std::byte, kReceiptBytes> EncodeReceipt(const Receipt& receipt);

// Each returns nothing unless the packet is one of that type, and whole.
std::optional<DatagramHeader> DecodeDatagramHeader(const ControlPacket& packet);
std::optional<Receipt> DecodeReceipt(const ControlPacket& packet);

}  // namespace metaroce::wire

#endif  // METAROCE_TRANSPORT_WIRE_DATAGRAM_H_
