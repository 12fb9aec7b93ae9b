#include "base/crypto/aes_gcm.h"

#ifdef METAROCE_HAS_IPSEC_MB
#include <intel-ipsec-mb.h>
#endif

#include <cstring>
#include <string>

#include "base/crypto/openssl.h"
#include "base/process/symbols.h"

namespace metaroce::crypto {
namespace {

const uint8_t* Octets(const std::byte* bytes) { return reinterpret_cast<const uint8_t*>(bytes); }
uint8_t* Octets(std::byte* bytes) { return reinterpret_cast<uint8_t*>(bytes); }

class OpenSslGcm final : public AesGcm {
 public:
  explicit OpenSslGcm(const AesKey& key) : context_(ssl_.new_cipher()) {
    MustSucceed(context_ != nullptr &&
                ssl_.start_cipher(context_, ssl_.aes_128_gcm, Octets(key.data()), nullptr, 1,
                                  nullptr) == 1);
  }
  ~OpenSslGcm() override { ssl_.free_cipher(context_); }

  void Seal(Nonce nonce, std::span<const std::byte> header, std::span<const std::byte> text,
            std::byte* out) override {
    Apply(/*encrypt=*/true, nonce, header, text, out);
    MustSucceed(Finish() && Tag(EVP_CTRL_AEAD_GET_TAG, out + text.size()));
  }

  bool Open(Nonce nonce, std::span<const std::byte> header, std::span<std::byte> sealed) override {
    const size_t size = sealed.size() - kTagBytes;
    Apply(/*encrypt=*/false, nonce, header, sealed.first(size), sealed.data());
    return Tag(EVP_CTRL_AEAD_SET_TAG, &sealed[size]) && Finish();
  }

 private:
  void Apply(bool encrypt, Nonce nonce, std::span<const std::byte> header,
             std::span<const std::byte> in, std::byte* out) {
    MustSucceed(ssl_.start_cipher(context_, nullptr, nullptr, Octets(nonce.data()), encrypt ? 1 : 0,
                                  nullptr) == 1 &&
                Update(header, nullptr) && Update(in, out));
  }
  bool Update(std::span<const std::byte> in, std::byte* out) {
    int written = 0;
    return in.empty() || ssl_.update_cipher(context_, Octets(out), &written, Octets(in.data()),
                                            static_cast<int>(in.size())) == 1;
  }
  bool Finish() {
    std::array<uint8_t, EVP_MAX_BLOCK_LENGTH> nothing = {};
    int written = 0;
    return ssl_.finish_cipher(context_, nothing.data(), &written) == 1;
  }
  bool Tag(int request, std::byte* tag) {
    return ssl_.control_cipher(context_, request, kTagBytes, tag) == 1;
  }

  const OpenSsl& ssl_ = *LoadOpenSsl();
  EVP_CIPHER_CTX* context_;
};

#ifdef METAROCE_HAS_IPSEC_MB

IMB_MGR* LoadIpsecManager() {
  if (!__builtin_cpu_supports("aes") || !__builtin_cpu_supports("pclmul")) return nullptr;
  const std::string name = "libIPSec_MB.so." + std::to_string(IMB_VERSION_NUM >> 16);
  void* const library = dlopen(name.c_str(), RTLD_NOW);
  decltype(&imb_get_version) version = nullptr;
  decltype(&alloc_mb_mgr) allocate = nullptr;
  decltype(&init_mb_mgr_auto) initialize = nullptr;
  // The layout of its structures changes between minor releases.
  const bool usable = library != nullptr && FindSymbol(library, "imb_get_version", version) &&
                      version() == IMB_VERSION_NUM &&
                      FindSymbol(library, "alloc_mb_mgr", allocate) &&
                      FindSymbol(library, "init_mb_mgr_auto", initialize);
  IMB_MGR* const manager = usable ? allocate(0) : nullptr;
  if (manager != nullptr) initialize(manager, nullptr);
  return manager;
}

// For AES-GCM it is only a table of functions, so all threads share one. It may be null.
IMB_MGR* IpsecManager() {
  static IMB_MGR* const kManager = LoadIpsecManager();
  return kManager;
}

class IpsecGcm final : public AesGcm {
 public:
  explicit IpsecGcm(const AesKey& key) { IMB_AES128_GCM_PRE(manager_, key.data(), &key_); }
  ~IpsecGcm() override { explicit_bzero(&key_, sizeof(key_)); }

  void Seal(Nonce nonce, std::span<const std::byte> header, std::span<const std::byte> text,
            std::byte* out) override {
    IMB_AES128_GCM_ENC(manager_, &key_, &context_, Octets(out), Octets(text.data()), text.size(),
                       Octets(nonce.data()), Octets(header.data()), header.size(),
                       Octets(out + text.size()), kTagBytes);
  }

  bool Open(Nonce nonce, std::span<const std::byte> header, std::span<std::byte> sealed) override {
    const size_t size = sealed.size() - kTagBytes;
    std::array<uint8_t, kTagBytes> tag = {};
    IMB_AES128_GCM_DEC(manager_, &key_, &context_, Octets(sealed.data()), Octets(sealed.data()),
                       size, Octets(nonce.data()), Octets(header.data()), header.size(), tag.data(),
                       kTagBytes);
    return ssl_.compare(tag.data(), &sealed[size], kTagBytes) == 0;
  }

 private:
  alignas(64) gcm_key_data key_ = {};
  gcm_context_data context_ = {};
  const OpenSsl& ssl_ = *LoadOpenSsl();
  IMB_MGR* const manager_ = IpsecManager();
};

#endif

}  // namespace

std::unique_ptr<AesGcm> AesGcm::Make(const AesKey& key, [[maybe_unused]] Library library) {
#ifdef METAROCE_HAS_IPSEC_MB
  if (library == Library::kFastest && IpsecManager() != nullptr) {
    return std::make_unique<IpsecGcm>(key);
  }
#endif
  return std::make_unique<OpenSslGcm>(key);
}

}  // namespace metaroce::crypto
