// Encrypts and decrypts one PSP packet. The nonce is the SPI and the IV, and the ICV covers the
// header too.

#ifndef METAROCE_BASE_CRYPTO_PSP_PACKET_H_
#define METAROCE_BASE_CRYPTO_PSP_PACKET_H_

#include <cstddef>
#include <optional>
#include <span>

#include "base/crypto/aes_gcm.h"
#include "base/crypto/keys.h"
#include "base/net/psp_header.h"

namespace metaroce::crypto {

// `cipher` has the key for the header's SPI. `out` gets kPspOverheadBytes more than the payload.
void SealPsp(AesGcm& cipher, const PspHeader& header, std::span<const std::byte> payload,
             std::byte* out);

// For a packet that PspHeader::Read() took. Decrypts it in place, and returns its payload if the
// ICV is right.
std::optional<std::span<std::byte>> OpenPsp(AesGcm& cipher, std::span<std::byte> packet);

// The same for an SPI whose key has yet to be derived. Returns the master key that opened the
// packet, or null and leaves the packet as it was.
const MasterKey* OpenPspWithAny(const Keys& keys, uint32_t spi, std::span<std::byte> packet);

inline std::span<std::byte> PspPayload(std::span<std::byte> packet) {
  return packet.subspan(kPspHeaderBytes, packet.size() - kPspOverheadBytes);
}

}  // namespace metaroce::crypto

#endif  // METAROCE_BASE_CRYPTO_PSP_PACKET_H_
