// The keys of a key file. They encrypt nothing themselves: every other key is derived from one.

#ifndef METAROCE_BASE_CRYPTO_KEYS_H_
#define METAROCE_BASE_CRYPTO_KEYS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/crypto/aes_gcm.h"
#include "base/net/key_ids.h"

struct evp_mac_ctx_st;

namespace metaroce::crypto {

// From the system on each call, so that no fork() or seed can make it repeat. The system has been
// seen to give some before any MasterKey exists.
void FillRandom(std::span<std::byte> bytes);

template <typename T>
T SecureRandom() {
  T value = {};
  FillRandom(std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

// Any thread may use one.
class MasterKey {
 public:
  using Secret = std::array<std::byte, 32>;
  // The bit of an SPI that selects one of PSP's two master keys.
  static constexpr uint32_t kSelector = 1U << 31;

  static absl::StatusOr<MasterKey> FromSecret(const Secret& secret);
  static absl::StatusOr<MasterKey> Generate();

  const Secret& secret() const { return secret_; }
  // A name that reveals nothing of the key. It is never 0.
  uint32_t id() const { return id_; }
  // The kSelector bit of its SPIs. It follows from the key, so that all hosts agree on it.
  uint32_t selector() const { return id_ & kSelector; }
  bool IsSelectedBy(uint32_t spi) const { return (spi & kSelector) == selector(); }

  // PSP's derivation for version 0, AES-128-GCM.
  AesKey ForSpi(uint32_t spi) const;
  // For any other use. Each has a `label` of its own, which is not a prefix of another's.
  AesKey Derive(std::string_view label, std::string_view context) const;

 private:
  MasterKey() = default;

  Secret secret_ = {};
  std::shared_ptr<const evp_mac_ctx_st> cmac_;
  uint32_t id_ = 0;
};

// None, one, or a new key and then an old one.
using Keys = std::vector<MasterKey>;

std::vector<uint32_t> IdsOf(const Keys& keys);
// Null if there is none with that id.
const MasterKey* FindKey(const Keys& keys, uint32_t id);

}  // namespace metaroce::crypto

#endif  // METAROCE_BASE_CRYPTO_KEYS_H_
