// Where nonces come from. docs/security.md gives the argument that none repeats.

#ifndef METAROCE_PROVIDERS_WRAPPERS_PSP_NONCES_H_
#define METAROCE_PROVIDERS_WRAPPERS_PSP_NONCES_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "base/crypto/keys.h"
#include "base/net/psp_header.h"

namespace metaroce::psp {

// The nonces of one SPI whose IVs have the same high half. The low half counts up, and wraps.
struct NonceRange {
  static constexpr uint64_t kSize = uint64_t{1} << 32;
  using Id = uint64_t;

  static Id IdOf(uint32_t spi, uint64_t iv) { return uint64_t{spi} << 32 | iv >> 32; }
  Id id() const { return IdOf(spi, first_iv); }
  bool empty() const { return spi == 0; }

  PspHeader Header(PspContent content, uint32_t number) const {
    return {content, spi, (first_iv & ~(kSize - 1)) | static_cast<uint32_t>(first_iv + number)};
  }
  uint32_t NumberOf(uint64_t iv) const { return static_cast<uint32_t>(iv - first_iv); }

  friend bool operator==(const NonceRange&, const NonceRange&) = default;

  uint32_t spi = 0;
  uint64_t first_iv = 0;
};

// A range, and the cipher for its SPI.
struct KeyedRange {
  NonceRange range;
  std::shared_ptr<crypto::AesGcm> cipher;
};

// Gives out each range once. They follow one another from a random SPI and IV.
class NonceSource {
 public:
  explicit NonceSource(crypto::MasterKey key) : key_(std::move(key)) {}

  KeyedRange Take() {
    if (left_ == 0) Draw();
    --left_;
    next_.range.first_iv += NonceRange::kSize;
    return next_;
  }

 private:
  void Draw() {
    uint32_t spi = 0;  // PSP reserves 0.
    while (spi == 0) spi = crypto::SecureRandom<uint32_t>() & ~crypto::MasterKey::kSelector;
    spi |= key_.selector();
    next_ = {{spi, crypto::SecureRandom<uint64_t>()}, crypto::AesGcm::Make(key_.ForSpi(spi))};
    left_ = UINT32_MAX;
  }

  crypto::MasterKey key_;
  KeyedRange next_;
  uint32_t left_ = 0;
};

}  // namespace metaroce::psp

#endif  // METAROCE_PROVIDERS_WRAPPERS_PSP_NONCES_H_
