// Authenticates and encrypts a datagram of connection set-up, with no handshake before it. In
// network order:
//
//   "MRD" (3)  version (1)  key id (4)  random (16)  encrypted text  tag (16)
//
// Each has a key of its own, which is derived from its header. Replays are the caller's to detect.

#ifndef METAROCE_BASE_CRYPTO_SEALED_DATAGRAM_H_
#define METAROCE_BASE_CRYPTO_SEALED_DATAGRAM_H_

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "base/crypto/keys.h"

namespace metaroce::crypto {

inline constexpr size_t kSealedDatagramOverhead = 40;

std::vector<std::byte> SealDatagram(const MasterKey& key, std::span<const std::byte> text);

// Whether it has the form above, under whatever key.
bool IsSealedDatagram(std::span<const std::byte> datagram);

// Decrypts it in place, and returns its text if it is authentic.
std::optional<std::span<std::byte>> OpenDatagram(const Keys& keys, std::span<std::byte> datagram);

}  // namespace metaroce::crypto

#endif  // METAROCE_BASE_CRYPTO_SEALED_DATAGRAM_H_
