#ifndef METAROCE_TOOLS_CHECK_DECRYPTOR_H_
#define METAROCE_TOOLS_CHECK_DECRYPTOR_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/crypto/aes_gcm.h"
#include "base/crypto/keys.h"
#include "tools/check/frame.h"

namespace metaroce::check {

// Decrypts PSP packets in any order. A packet's key follows from its SPI, so it needs no handshake.
class Decryptor {
 public:
  explicit Decryptor(crypto::Keys keys) : keys_(std::move(keys)) {}

  // Takes any bytes. Returns the payload if the ICV is right, which is valid until the next call.
  std::optional<Bytes> Open(Bytes packet);
  // Whether the SPI selects a key that we have. While keys change, a sender uses two.
  bool MayOpen(uint32_t spi) const {
    return std::ranges::any_of(keys_, [&](const auto& key) { return key.IsSelectedBy(spi); });
  }

 private:
  crypto::AesGcm& CipherFor(const crypto::MasterKey& key, uint32_t spi);

  crypto::Keys keys_;
  // By the key's id and the SPI.
  std::map<std::pair<uint32_t, uint32_t>, std::unique_ptr<crypto::AesGcm>> ciphers_;
  std::vector<std::byte> opened_;
};

}  // namespace metaroce::check

#endif  // METAROCE_TOOLS_CHECK_DECRYPTOR_H_
