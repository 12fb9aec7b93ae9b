#ifndef METAROCE_BASE_CRYPTO_AES_GCM_H_
#define METAROCE_BASE_CRYPTO_AES_GCM_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace metaroce::crypto {

using AesKey = std::array<std::byte, 16>;

// AES-128-GCM under one key, for one thread at a time.
class AesGcm {
 public:
  static constexpr size_t kNonceBytes = 12;
  static constexpr size_t kTagBytes = 16;
  using Nonce = std::span<const std::byte, kNonceBytes>;

  // The fastest is Intel's ipsec-mb, if the build and the host have it. A MasterKey must have been
  // made, which shows that OpenSSL is there.
  enum class Library : uint8_t { kFastest, kOpenSsl };
  static std::unique_ptr<AesGcm> Make(const AesKey& key, Library library = Library::kFastest);

  AesGcm() = default;
  AesGcm(const AesGcm&) = delete;
  AesGcm& operator=(const AesGcm&) = delete;
  virtual ~AesGcm() = default;

  // Writes the encrypted text to `out`, and then the tag, which covers `header` too.
  virtual void Seal(Nonce nonce, std::span<const std::byte> header, std::span<const std::byte> text,
                    std::byte* out) = 0;
  // The inverse, in place; `sealed` has at least a tag. If that is wrong, it returns false and
  // leaves bytes that must not be used.
  [[nodiscard]] virtual bool Open(Nonce nonce, std::span<const std::byte> header,
                                  std::span<std::byte> sealed) = 0;
};

}  // namespace metaroce::crypto

#endif  // METAROCE_BASE_CRYPTO_AES_GCM_H_
