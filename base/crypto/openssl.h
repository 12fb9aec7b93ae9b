// What our uses of OpenSSL have in common.

#ifndef METAROCE_BASE_CRYPTO_OPENSSL_H_
#define METAROCE_BASE_CRYPTO_OPENSSL_H_

#include <openssl/types.h>

namespace metaroce::crypto {

// Null if OpenSSL lacks them. They are never freed, since a device's thread may run on in exit().
const EVP_CIPHER* GcmAlgorithm();
EVP_MAC* CmacAlgorithm();

// For a call that can fail only for lack of memory, like `new`. To go on might send clear text.
void MustSucceed(bool succeeded);

}  // namespace metaroce::crypto

#endif  // METAROCE_BASE_CRYPTO_OPENSSL_H_
