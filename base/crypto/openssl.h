// OpenSSL's libcrypto, which is loaded when the first key is read. If we linked it, preloading the
// drop-ins would force our copy on programs that load a newer one of their own, key or no key.

#ifndef METAROCE_BASE_CRYPTO_OPENSSL_H_
#define METAROCE_BASE_CRYPTO_OPENSSL_H_

#include <openssl/crypto.h>
#include <openssl/evp.h>

namespace metaroce::crypto {

struct OpenSsl {
  // These are never freed, since a device's thread may run on during exit().
  const EVP_CIPHER* aes_128_gcm = nullptr;
  EVP_MAC* cmac = nullptr;

  decltype(&EVP_CIPHER_CTX_new) new_cipher = nullptr;
  decltype(&EVP_CIPHER_CTX_free) free_cipher = nullptr;
  decltype(&EVP_CIPHER_CTX_ctrl) control_cipher = nullptr;
  decltype(&EVP_CipherInit_ex2) start_cipher = nullptr;
  decltype(&EVP_CipherUpdate) update_cipher = nullptr;
  decltype(&EVP_CipherFinal_ex) finish_cipher = nullptr;
  decltype(&EVP_MAC_CTX_new) new_mac = nullptr;
  decltype(&EVP_MAC_CTX_dup) copy_mac = nullptr;
  decltype(&EVP_MAC_CTX_free) free_mac = nullptr;
  decltype(&EVP_MAC_init) start_mac = nullptr;
  decltype(&EVP_MAC_update) update_mac = nullptr;
  decltype(&EVP_MAC_final) finish_mac = nullptr;
  decltype(&CRYPTO_memcmp) compare = nullptr;
};

// Null if it cannot be loaded, in which case no MasterKey can be made.
const OpenSsl* LoadOpenSsl();

// For a call that can fail only for lack of memory, like `new`. To go on might send clear text.
void MustSucceed(bool succeeded);

}  // namespace metaroce::crypto

#endif  // METAROCE_BASE_CRYPTO_OPENSSL_H_
