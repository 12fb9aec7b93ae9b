#include "base/crypto/openssl.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include <cstdlib>

#include "base/process/log.h"

namespace metaroce::crypto {
namespace {

// OpenSSL frees its default context at exit, if the program was the first to use it.
OSSL_LIB_CTX* Library() {
  static OSSL_LIB_CTX* const kLibrary = [] {
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
    return OSSL_LIB_CTX_new();
  }();
  return kLibrary;
}

}  // namespace

const EVP_CIPHER* GcmAlgorithm() {
  static const EVP_CIPHER* const kCipher = EVP_CIPHER_fetch(Library(), "AES-128-GCM", nullptr);
  return kCipher;
}

EVP_MAC* CmacAlgorithm() {
  static EVP_MAC* const kMac = EVP_MAC_fetch(Library(), "CMAC", nullptr);
  return kMac;
}

void MustSucceed(bool succeeded) {
  if (succeeded) return;
  Log(LogLevel::kError, "OpenSSL has failed, most likely for lack of memory");
  std::abort();
}

}  // namespace metaroce::crypto
