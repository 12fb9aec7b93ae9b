#include "tools/check/decryptor.h"

#include "base/crypto/psp_packet.h"

namespace metaroce::check {
namespace {

constexpr size_t kMostCiphers = 4096;

}  // namespace

std::optional<Bytes> Decryptor::Open(Bytes packet) {
  const std::optional<PspHeader> header = PspHeader::Read(packet);
  if (!header) return std::nullopt;
  for (const crypto::MasterKey& key : keys_) {
    if (!key.IsSelectedBy(header->spi)) continue;
    opened_.assign(packet.begin(), packet.end());
    if (const auto payload = crypto::OpenPsp(CipherFor(key, header->spi), opened_)) return *payload;
  }
  return std::nullopt;
}

crypto::AesGcm& Decryptor::CipherFor(const crypto::MasterKey& key, uint32_t spi) {
  if (ciphers_.size() >= kMostCiphers) ciphers_.clear();
  std::unique_ptr<crypto::AesGcm>& cipher = ciphers_[{key.id(), spi}];
  if (!cipher) cipher = crypto::AesGcm::Make(key.ForSpi(spi));
  return *cipher;
}

}  // namespace metaroce::check
