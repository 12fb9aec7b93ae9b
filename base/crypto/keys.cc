#include "base/crypto/keys.h"

#include <openssl/core_names.h>
#include <openssl/params.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "base/big_endian.h"
#include "base/crypto/openssl.h"
#include "base/process/errors.h"
#include "base/status.h"

namespace metaroce::crypto {
namespace {

absl::Status GetEntropy(std::span<std::byte> bytes) {
  return getentropy(bytes.data(), bytes.size()) == 0 ? absl::OkStatus()
                                                     : SystemError("get random numbers");
}

}  // namespace

void FillRandom(std::span<std::byte> bytes) { MustSucceed(GetEntropy(bytes).ok()); }

absl::StatusOr<MasterKey> MasterKey::FromSecret(const Secret& secret) {
  Secret unused = {};
  METAROCE_RETURN_IF_ERROR(GetEntropy(unused));
  const OpenSsl* const ssl = LoadOpenSsl();
  if (ssl == nullptr) {
    return absl::FailedPreconditionError(
        "a key needs OpenSSL's libcrypto.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION) "; install it");
  }
  const std::shared_ptr<EVP_MAC_CTX> cmac(ssl->new_mac(ssl->cmac), ssl->free_mac);
  std::string cipher = "AES-256-CBC";
  const std::array<OSSL_PARAM, 2> parameters = {
      {OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_CIPHER, cipher.data(), cipher.size()),
       OSSL_PARAM_END}};
  MustSucceed(cmac != nullptr &&
              ssl->start_mac(cmac.get(), reinterpret_cast<const uint8_t*>(secret.data()),
                             secret.size(), parameters.data()) == 1);
  MasterKey key;
  key.secret_ = secret;
  key.cmac_ = cmac;
  key.id_ = std::max(BigEndianReader(key.Derive("metaroce key id", "").data()).Get<uint32_t>(), 1U);
  return key;
}

absl::StatusOr<MasterKey> MasterKey::Generate() {
  Secret secret = {};
  METAROCE_RETURN_IF_ERROR(GetEntropy(secret));
  return FromSecret(secret);
}

// The counter mode of NIST SP 800-108: the counter 1, the label "Pv0", the SPI and the key's bits.
AesKey MasterKey::ForSpi(uint32_t spi) const {
  std::array<char, 16> block = {0, 0, 0, 1, 'P', 'v', '0', 0};
  BigEndianWriter out(reinterpret_cast<std::byte*>(&block[8]));
  out.Put<uint32_t>(spi);
  out.Put<uint32_t>(8 * sizeof(AesKey));
  return Derive({block.data(), block.size()}, "");
}

AesKey MasterKey::Derive(std::string_view label, std::string_view context) const {
  const OpenSsl& ssl = *LoadOpenSsl();
  const std::unique_ptr<EVP_MAC_CTX, decltype(ssl.free_mac)> cmac(ssl.copy_mac(cmac_.get()),
                                                                  ssl.free_mac);
  const auto add = [&](std::string_view text) {
    return ssl.update_mac(cmac.get(), reinterpret_cast<const uint8_t*>(text.data()), text.size());
  };
  AesKey key = {};
  size_t size = 0;
  MustSucceed(
      cmac != nullptr && add(label) == 1 && add(context) == 1 &&
      ssl.finish_mac(cmac.get(), reinterpret_cast<uint8_t*>(key.data()), &size, key.size()) == 1);
  return key;
}

std::vector<uint32_t> IdsOf(const Keys& keys) {
  std::vector<uint32_t> ids(keys.size());
  std::ranges::transform(keys, ids.begin(), &MasterKey::id);
  return ids;
}

const MasterKey* FindKey(const Keys& keys, uint32_t id) {
  const auto found = std::ranges::find(keys, id, &MasterKey::id);
  return found == keys.end() ? nullptr : &*found;
}

}  // namespace metaroce::crypto
