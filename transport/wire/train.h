#ifndef METAROCE_TRANSPORT_WIRE_TRAIN_H_
#define METAROCE_TRANSPORT_WIRE_TRAIN_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "base/big_endian.h"
#include "transport/wire/codec.h"
#include "transport/wire/fields.h"

namespace metaroce::wire {

// The fast path for consecutive packets of one message on one flow. The first is the "leader", and
// the "train" is those that follow it. They differ from it only in their payload, in an FSN and a
// POSN that count up, and perhaps in the ack request bit. So whatever a layer decides from the
// leader's other fields applies to the whole train, and is decided only once.
class Train {
 public:
  // `leader` is a valid PDU with a METH, a payload of a whole MTU, and no padding.
  Train(std::span<const std::byte> leader, const Framing& framing)
      : header_bytes_(LayoutOf(static_cast<Opcode>(leader[0])).bytes),
        pdu_bytes_(leader.size()),
        checked_bytes_(pdu_bytes_ - (framing.has_mcrc ? kMcrcBytes : 0)),
        fsn_(BigEndianReader(&leader[kFsnOffset]).Get<uint16_t>()),
        posn_(BigEndianReader(&leader[kPosnOffset]).Get<uint16_t>()) {
    std::memcpy(header_.data(), leader.data(), header_.size());
  }

  size_t pdu_bytes() const { return pdu_bytes_; }

  // Builds the next packet in `out`.
  void Write(const std::byte* payload, bool ack_request, std::byte* out) {
    std::memcpy(out, header_.data(), header_.size());
    Advance(out, ack_request ? std::byte{kAckRequestBit} : std::byte{0});
    const size_t size = checked_bytes_ - header_bytes_;
    if (checked_bytes_ < pdu_bytes_)
      return AppendPayloadAndMcrc({out, header_bytes_}, {payload, size});
    std::memcpy(out + header_bytes_, payload, size);
  }

  // Returns the payload if `pdu` is the next packet, and undamaged. Otherwise it returns null, and
  // the train has ended.
  const std::byte* Read(std::span<const std::byte> pdu) {
    if (pdu.size() != pdu_bytes_) return nullptr;
    Advance(header_.data(), pdu[kMethFlagsOffset] & std::byte{kAckRequestBit});
    const bool follows =
        HasOurHeaders(pdu.data()) && (checked_bytes_ == pdu_bytes_ || HasRightMcrc(pdu));
    return follows ? pdu.data() + header_bytes_ : nullptr;
  }

  static bool AsksForAck(std::span<const std::byte> pdu) {
    return (pdu[kMethFlagsOffset] & std::byte{kAckRequestBit}) != std::byte{0};
  }

 private:
  // A memcmp() of a fixed size is inlined.
  bool HasOurHeaders(const std::byte* pdu) const {
    constexpr size_t kLeast = LayoutOf(Opcode::kSend).bytes;
    constexpr size_t kRest = LayoutOf(Opcode::kWrite).bytes - kLeast;
    const size_t rest = header_bytes_ - kRest;
    return rest <= kLeast && std::memcmp(pdu, header_.data(), kLeast) == 0 &&
           std::memcmp(pdu + rest, &header_[rest], kRest) == 0;
  }

  void Advance(std::byte* header, std::byte ack_request) {
    BigEndianWriter(header + kFsnOffset).Put<uint16_t>(++fsn_);
    BigEndianWriter(header + kPosnOffset).Put<uint16_t>(++posn_);
    header[kMethFlagsOffset] =
        (header_[kMethFlagsOffset] & ~std::byte{kAckRequestBit}) | ack_request;
  }

  // The leader's first bytes: its headers, and some payload, since a fixed size copies fastest.
  std::array<std::byte, 64> header_;
  size_t header_bytes_;
  size_t pdu_bytes_;
  size_t checked_bytes_;
  uint16_t fsn_;
  uint16_t posn_;
};

}  // namespace metaroce::wire

#endif  // METAROCE_TRANSPORT_WIRE_TRAIN_H_
