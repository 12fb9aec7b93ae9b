// PSP's framing of a PDU (§4.1), in the one form that we send: version 0, which is AES-128-GCM,
// with no virtualization cookie, and with all that follows the header encrypted.
//
//   next header (1)  header length, 1 (1)  crypt offset, 0 (1)  flags and version, 1 (1)
//   SPI (4)  IV (8)  payload  ICV (16)

#ifndef METAROCE_BASE_NET_PSP_HEADER_H_
#define METAROCE_BASE_NET_PSP_HEADER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "base/big_endian.h"

namespace metaroce {

inline constexpr size_t kPspHeaderBytes = 16;
inline constexpr size_t kPspIcvBytes = 16;
inline constexpr size_t kPspOverheadBytes = kPspHeaderBytes + kPspIcvBytes;

// The next header is an IP protocol number. MetaRoCE has none, so these are the two for
// experiments (RFC 3692).
enum class PspContent : uint8_t { kPdu = 253, kHandshake = 254 };

struct PspHeader {
  static constexpr uint32_t kFixedFields = 0x01'00'01;

  // Nothing unless `packet` has the form above. It says nothing of whether it is authentic.
  static std::optional<PspHeader> Read(std::span<const std::byte> packet) {
    if (packet.size() < kPspOverheadBytes) return std::nullopt;
    BigEndianReader in(packet.data());
    const auto word = in.Get<uint32_t>();
    const auto content = static_cast<PspContent>(word >> 24);
    if ((word & 0xffffff) != kFixedFields ||
        (content != PspContent::kPdu && content != PspContent::kHandshake)) {
      return std::nullopt;
    }
    return PspHeader{content, in.Get<uint32_t>(), in.Get<uint64_t>()};
  }

  // Whether it has the form above but for damage to one byte. No PDU does, since its opcode is not
  // a next header of ours, and its second byte is reserved.
  static bool Resembles(std::span<const std::byte> packet) {
    return packet.size() >= kPspOverheadBytes &&
           (packet[0] >= static_cast<std::byte>(PspContent::kPdu) || packet[1] == std::byte{1});
  }

  void Write(std::byte* packet) const {
    BigEndianWriter out(packet);
    out.Put<uint32_t>(static_cast<uint32_t>(content) << 24 | kFixedFields);
    out.Put<uint32_t>(spi);
    out.Put<uint64_t>(iv);
  }

  PspContent content = PspContent::kPdu;
  uint32_t spi = 0;
  uint64_t iv = 0;
};

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_PSP_HEADER_H_
