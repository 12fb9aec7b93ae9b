// Packets to bytes and back (chapter 8), with padding and the mCRC (§4.1).

#ifndef METAROCE_TRANSPORT_WIRE_CODEC_H_
#define METAROCE_TRANSPORT_WIRE_CODEC_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "transport/wire/mcrc.h"
#include "transport/wire/opcodes.h"
#include "transport/wire/packets.h"

namespace metaroce::wire {

// What the encapsulation asks of a PDU (Figure 4.1).
struct Framing {
  bool has_mcrc = true;
  size_t min_bytes = 0;
};

// Each writes a whole PDU to `out`, which must have room, and returns its size.
size_t Encode(const DataPacket& packet, const Framing& framing, std::byte* out);
size_t Encode(const AckPacket& packet, const Framing& framing, std::byte* out);
size_t Encode(const RnrCancelPacket& packet, const Framing& framing, std::byte* out);
size_t Encode(const ControlPacket& packet, const Framing& framing, std::byte* out);

// Writes the payload, the padding and the mCRC behind `headers`, and returns the PDU's size.
inline size_t AppendPayload(std::span<std::byte> headers, std::span<const std::byte> payload,
                            size_t padding, bool has_mcrc) {
  std::byte* const pdu = headers.data();
  const size_t size = headers.size() + payload.size() + padding;
  if (payload.size() >= kFoldBytes && padding == 0 && has_mcrc) {
    AppendPayloadAndMcrc(headers, payload);
    return size + kMcrcBytes;
  }
  if (!payload.empty()) std::memcpy(pdu + headers.size(), payload.data(), payload.size());
  if (padding > 0) std::memset(pdu + size - padding, 0, padding);
  if (!has_mcrc) return size;
  AppendMcrc({pdu, size});
  return size + kMcrcBytes;
}

// Sets the ack request bit of an encoded PDU that has a METH, and updates its mCRC.
void RequestAck(std::span<std::byte> pdu, const Framing& framing);

size_t EncodedSize(const DataPacket& packet, const Framing& framing);

// The checks of §8.1.5 that need no connection state.
enum class Validity : uint8_t { kValid, kTooShort, kBadMcrc, kWrongTransport, kWrongVersion };

// A received PDU. If it is valid, it is safe to decode as the packet that its layout names. What is
// decoded points into the bytes given.
class Pdu {
 public:
  Pdu(std::span<const std::byte> bytes, const Framing& framing);

  Validity validity() const { return validity_; }
  const BaseHeader& base() const { return base_; }
  Layout layout() const { return layout_; }

  DataPacket AsData() const;
  AckPacket AsAck() const;
  RnrCancelPacket AsRnrCancel() const;
  ControlPacket AsControl() const;

 private:
  Validity Validate(const Framing& framing);

  std::span<const std::byte> bytes_;  // Without the mCRC.
  BaseHeader base_;
  Layout layout_;
  Validity validity_;
};

}  // namespace metaroce::wire

#endif  // METAROCE_TRANSPORT_WIRE_CODEC_H_
