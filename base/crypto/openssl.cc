#include "base/crypto/openssl.h"

#include <cstdlib>
#include <optional>

#include "base/process/log.h"
#include "base/process/symbols.h"

namespace metaroce::crypto {
namespace {

std::optional<OpenSsl> Load() {
  void* const library = dlopen("libcrypto.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION), RTLD_NOW);
  const auto find = [&](const char* name, auto& function) {
    return FindSymbol(library, name, function);
  };
  OpenSsl ssl;
  decltype(&OPENSSL_init_crypto) initialize = nullptr;
  decltype(&OSSL_LIB_CTX_new) new_context = nullptr;
  decltype(&EVP_CIPHER_fetch) fetch_cipher = nullptr;
  decltype(&EVP_MAC_fetch) fetch_mac = nullptr;
  const bool found =
      library != nullptr && find("OPENSSL_init_crypto", initialize) &&
      find("OSSL_LIB_CTX_new", new_context) && find("EVP_CIPHER_fetch", fetch_cipher) &&
      find("EVP_MAC_fetch", fetch_mac) && find("EVP_CIPHER_CTX_new", ssl.new_cipher) &&
      find("EVP_CIPHER_CTX_free", ssl.free_cipher) &&
      find("EVP_CIPHER_CTX_ctrl", ssl.control_cipher) &&
      find("EVP_CipherInit_ex2", ssl.start_cipher) && find("EVP_CipherUpdate", ssl.update_cipher) &&
      find("EVP_CipherFinal_ex", ssl.finish_cipher) && find("EVP_MAC_CTX_new", ssl.new_mac) &&
      find("EVP_MAC_CTX_dup", ssl.copy_mac) && find("EVP_MAC_CTX_free", ssl.free_mac) &&
      find("EVP_MAC_init", ssl.start_mac) && find("EVP_MAC_update", ssl.update_mac) &&
      find("EVP_MAC_final", ssl.finish_mac) && find("CRYPTO_memcmp", ssl.compare);
  if (!found) return std::nullopt;
  // OpenSSL still frees its default context at exit if the program was the first to use it.
  initialize(OPENSSL_INIT_NO_ATEXIT, nullptr);
  OSSL_LIB_CTX* const context = new_context();
  ssl.aes_128_gcm = fetch_cipher(context, "AES-128-GCM", nullptr);
  ssl.cmac = fetch_mac(context, "CMAC", nullptr);
  if (ssl.aes_128_gcm == nullptr || ssl.cmac == nullptr) return std::nullopt;
  return ssl;
}

}  // namespace

const OpenSsl* LoadOpenSsl() {
  static const std::optional<OpenSsl> kOpenSsl = Load();
  return kOpenSsl ? &*kOpenSsl : nullptr;
}

void MustSucceed(bool succeeded) {
  if (succeeded) return;
  Log(LogLevel::kError, "OpenSSL has failed, most likely for lack of memory");
  std::abort();
}

}  // namespace metaroce::crypto
