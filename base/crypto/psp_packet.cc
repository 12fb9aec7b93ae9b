#include "base/crypto/psp_packet.h"

#include <algorithm>
#include <vector>

namespace metaroce::crypto {
namespace {

static_assert(kPspIcvBytes == AesGcm::kTagBytes);

AesGcm::Nonce NonceOf(std::span<const std::byte> header) {
  return header.last<AesGcm::kNonceBytes>();
}

}  // namespace

void SealPsp(AesGcm& cipher, const PspHeader& header, std::span<const std::byte> payload,
             std::byte* out) {
  header.Write(out);
  const std::span written(out, kPspHeaderBytes);
  cipher.Seal(NonceOf(written), written, payload, out + kPspHeaderBytes);
}

std::optional<std::span<std::byte>> OpenPsp(AesGcm& cipher, std::span<std::byte> packet) {
  const std::span header = packet.first(kPspHeaderBytes);
  if (!cipher.Open(NonceOf(header), header, packet.subspan(kPspHeaderBytes))) return std::nullopt;
  return PspPayload(packet);
}

const MasterKey* OpenPspWithAny(const Keys& keys, uint32_t spi, std::span<std::byte> packet) {
  // Two keys have the same selector only in a file that was put together by hand.
  for (const MasterKey& key : keys) {
    if (!key.IsSelectedBy(spi)) continue;
    std::vector<std::byte> copy(packet.begin(), packet.end());
    if (!OpenPsp(*AesGcm::Make(key.ForSpi(spi)), copy)) continue;
    std::ranges::copy(copy, packet.begin());
    return &key;
  }
  return nullptr;
}

}  // namespace metaroce::crypto
