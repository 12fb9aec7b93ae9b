// The file that `metaroce keygen` writes and the setting psp_key_file names. It is TOML:
//
//   version = 1
//   key = "64 hexadecimal digits"
//   old_key = "the same, only while a cluster changes keys"

#ifndef METAROCE_LIB_CONFIG_KEY_FILE_H_
#define METAROCE_LIB_CONFIG_KEY_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "base/crypto/keys.h"
#include "metaroce/config.h"

namespace metaroce {

// Refuses a file that anyone but its owner may read or write. No error quotes the file's text.
absl::StatusOr<crypto::Keys> ReadKeyFile(const std::string& path);

// Those of Config::psp_key_file, or none if that is not set.
absl::StatusOr<crypto::Keys> KeysOf(const Config& config);

// Reads them now for `config` and its copies. It is for whoever opens listeners and devices over a
// long time, which must have the same keys whatever becomes of the file or the working directory.
absl::Status KeepKeys(Config& config);

std::string KeyFileText(const crypto::Keys& keys);

}  // namespace metaroce

#endif  // METAROCE_LIB_CONFIG_KEY_FILE_H_
