#ifndef METAROCE_TRANSPORT_WIRE_MESSAGE_RUN_H_
#define METAROCE_TRANSPORT_WIRE_MESSAGE_RUN_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "base/big_endian.h"
#include "transport/wire/codec.h"
#include "transport/wire/fields.h"

namespace metaroce::wire {

// The fast path for consecutive one-packet sends or writes of one size, on one tag and one flow.
// The first is the "leader", and the "run" is those that follow it. Their FSN and MSN count up, and
// so does their CSN if they take a receive. They otherwise differ from the leader only in their
// payload, in their Fields, and perhaps in the ack request bit.
class MessageRun {
 public:
  // Each is on the wire only if the opcode has it.
  struct Fields {
    uint64_t address = 0;
    uint32_t key = 0;
    uint32_t immediate = 0;
  };

  // Whether the packet is such a message, and no retransmission.
  static bool MayLead(const DataPacket& packet) {
    if (packet.meth.posn != 0 || packet.meth.retransmission || packet.meth.timeout) return false;
    switch (packet.base.opcode) {
      case Opcode::kSendLast:
      case Opcode::kSendImmediatePresent:
        return true;
      case Opcode::kWrite:
      case Opcode::kWriteImmediatePresent:
        return packet.reth.length == packet.payload.size();
      default:
        return false;
    }
  }

  // `pdu` is `leader`, encoded.
  MessageRun(const DataPacket& leader, std::span<const std::byte> pdu, const Framing& framing)
      : layout_(LayoutOf(leader.base.opcode)),
        has_mcrc_(framing.has_mcrc),
        payload_bytes_(leader.payload.size()),
        pdu_bytes_(pdu.size()),
        padding_(static_cast<uint8_t>(pdu[kMethFlagsOffset]) & kPaddingMask),
        fsn_(leader.meth.fsn.value()),
        csn_(leader.meth.csn.value()),
        msn_(leader.meth.msn.value()),
        csn_step_(leader.base.opcode == Opcode::kWrite ? 0 : 1) {
    std::memcpy(header_.data(), pdu.data(), layout_.bytes);
  }

  size_t pdu_bytes() const { return pdu_bytes_; }

  // Builds the next packet in `out`, which has room for kMaxOverheadBytes and the payload.
  void Write(const Fields& fields, const std::byte* payload, std::byte* out) {
    Advance();
    std::memcpy(out, header_.data(), header_.size());
    BigEndianWriter(out + kFsnOffset).Put<uint16_t>(fsn_);
    BigEndianWriter(out + kCsnOffset).Put<uint32_t>(uint32_t{csn_} << 16 | msn_);
    if (layout_.Has(kReth)) {
      BigEndianWriter reth(out + kRethOffset);
      reth.Put<uint64_t>(fields.address);
      reth.Put<uint32_t>(fields.key);
    }
    std::byte* const end = out + layout_.bytes;
    if (layout_.Has(kImmediate)) BigEndianWriter(end - 4).Put<uint32_t>(fields.immediate);
    AppendPayload({out, end}, {payload, payload_bytes_}, padding_, has_mcrc_ && !is_short());
  }

  // Call for each packet once all are written. A short one gets its mCRC only now, since reading it
  // back at once would wait for its stores.
  void Finish(std::span<std::byte> pdu) const {
    if (has_mcrc_ && is_short()) AppendMcrc(pdu.first(pdu.size() - kMcrcBytes));
  }

  // Returns the payload if `pdu` is the next packet, and undamaged. Otherwise it returns null, and
  // the run has ended.
  const std::byte* Read(std::span<const std::byte> pdu, Fields& fields) {
    Advance();
    if (pdu.size() != pdu_bytes_ || !Follows(pdu.data()) || (has_mcrc_ && !HasRightMcrc(pdu))) {
      return nullptr;
    }
    if (layout_.Has(kReth)) {
      BigEndianReader reth(&pdu[kRethOffset]);
      fields.address = reth.Get<uint64_t>();
      fields.key = reth.Get<uint32_t>();
      if (reth.Get<uint32_t>() != payload_bytes_) return nullptr;
    }
    const std::byte* const end = pdu.data() + layout_.bytes;
    if (layout_.Has(kImmediate)) fields.immediate = BigEndianReader(end - 4).Get<uint32_t>();
    return end;
  }

 private:
  static constexpr size_t kRethOffset = LayoutOf(Opcode::kSend).bytes;

  bool is_short() const { return payload_bytes_ < kFoldBytes; }

  void Advance() {
    ++fsn_;
    ++msn_;
    csn_ += csn_step_;
  }

  // Compares the base header and the METH, which are four words.
  bool Follows(const std::byte* pdu) const {
    const auto word = [](const std::byte* at) { return BigEndianReader(at).Get<uint64_t>(); };
    constexpr uint64_t kFsn = uint64_t{0xffff} << 16;
    constexpr uint64_t kCsnAndMsn = 0xffff'ffff;
    constexpr uint64_t kAckRequest = uint64_t{kAckRequestBit} << 48;
    return std::memcmp(pdu, header_.data(), 8) == 0 &&
           word(pdu + 8) == ((word(&header_[8]) & ~kFsn) | uint64_t{fsn_} << 16) &&
           (word(pdu + 16) | kAckRequest) ==
               ((word(&header_[16]) & ~kCsnAndMsn) | kAckRequest | uint64_t{csn_} << 16 | msn_) &&
           std::memcmp(pdu + 24, &header_[24], 8) == 0;
  }

  // The leader's headers, as long as the longest, since a fixed size copies fastest.
  std::array<std::byte, LayoutOf(Opcode::kWriteImmediatePresent).bytes> header_ = {};
  Layout layout_;
  bool has_mcrc_;
  size_t payload_bytes_;
  size_t pdu_bytes_;
  size_t padding_;
  uint16_t fsn_;
  uint16_t csn_;
  uint16_t msn_;
  uint16_t csn_step_;
};

}  // namespace metaroce::wire

#endif  // METAROCE_TRANSPORT_WIRE_MESSAGE_RUN_H_
