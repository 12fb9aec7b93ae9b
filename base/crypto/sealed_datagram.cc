#include "base/crypto/sealed_datagram.h"

#include <array>
#include <cstdint>

#include "base/big_endian.h"

namespace metaroce::crypto {
namespace {

constexpr uint32_t kDatagramSignature = 0x4d524401;
constexpr size_t kDatagramHeaderBytes = kSealedDatagramOverhead - AesGcm::kTagBytes;
constexpr std::array<std::byte, AesGcm::kNonceBytes> kOnlyNonce = {};

std::unique_ptr<AesGcm> CipherFor(const MasterKey& key, std::span<const std::byte> header) {
  return AesGcm::Make(key.Derive("metaroce datagram",
                                 {reinterpret_cast<const char*>(header.data()), header.size()}));
}

}  // namespace

std::vector<std::byte> SealDatagram(const MasterKey& key, std::span<const std::byte> text) {
  std::vector<std::byte> datagram(text.size() + kSealedDatagramOverhead);
  const std::span header = std::span(datagram).first(kDatagramHeaderBytes);
  FillRandom(header);
  BigEndianWriter out(header.data());
  out.Put<uint32_t>(kDatagramSignature);
  out.Put<uint32_t>(key.id());
  CipherFor(key, header)->Seal(kOnlyNonce, header, text, &datagram[kDatagramHeaderBytes]);
  return datagram;
}

bool IsSealedDatagram(std::span<const std::byte> datagram) {
  return datagram.size() >= kSealedDatagramOverhead &&
         BigEndianReader(datagram.data()).Get<uint32_t>() == kDatagramSignature;
}

std::optional<std::span<std::byte>> OpenDatagram(const Keys& keys, std::span<std::byte> datagram) {
  if (!IsSealedDatagram(datagram)) return std::nullopt;
  const MasterKey* const key =
      FindKey(keys, BigEndianReader(&datagram[sizeof(kDatagramSignature)]).Get<uint32_t>());
  const std::span header = datagram.first(kDatagramHeaderBytes);
  const std::span sealed = datagram.subspan(kDatagramHeaderBytes);
  if (key == nullptr || !CipherFor(*key, header)->Open(kOnlyNonce, header, sealed)) {
    return std::nullopt;
  }
  return sealed.first(sealed.size() - AesGcm::kTagBytes);
}

}  // namespace metaroce::crypto
