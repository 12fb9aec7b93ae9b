#include "lib/config/key_file.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/process/errors.h"
#include "base/status.h"
#include "base/text/text.h"
#include "lib/config/toml_file.h"

namespace metaroce {

struct internal::KeptKeys {
  std::string name;
  crypto::Keys keys;
};

namespace {

constexpr int kKeyFileVersion = 1;
// In the order of crypto::Keys.
constexpr std::array<absl::string_view, kMaxKeys> kKeyNames = {"key", "old_key"};

absl::Status NotAKeyFile(const std::string& path, absl::string_view why) {
  return absl::InvalidArgumentError(
      absl::StrCat(path, ": not a key file, since ", why, "; `metaroce keygen` writes one"));
}

absl::Status CheckOwnerOnly(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) {
    const absl::Status error = ErrnoStatus(errno, "cannot read the file");
    if (MayHoldKey(path)) {
      return absl::InvalidArgumentError(
          "there is no such file, and its name looks like a key; give the key file's name instead");
    }
    if (!absl::IsNotFound(error)) return From(path, error);
    std::error_code ignored;
    return absl::NotFoundError(absl::StrCat(
        std::filesystem::absolute(path, ignored).string(),
        ": there is no such file; copy the cluster's here, or start one with `metaroce keygen`"));
  }
  if (S_ISDIR(status.st_mode)) return NotAKeyFile(path, "it is a directory");
  if ((status.st_mode & (S_IRGRP | S_IWGRP | S_IROTH | S_IWOTH)) == 0) return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrFormat("%s: other users can %s the key (mode %o); run: chmod 600 %s", path,
                      (status.st_mode & (S_IRGRP | S_IROTH)) != 0 ? "read" : "change",
                      status.st_mode & 0777, path));
}

absl::StatusOr<crypto::MasterKey> ParseKey(const std::string& name, const toml::node& node) {
  const std::string digits(Trim(node.value_or(std::string())));
  crypto::MasterKey::Secret secret = {};
  if (digits.size() != 2 * secret.size() || !std::ranges::all_of(digits, absl::ascii_isxdigit)) {
    return absl::InvalidArgumentError(absl::StrCat(
        name, " is not ", 2 * secret.size(), " hexadecimal digits; copy the whole file again"));
  }
  for (size_t i = 0; i < secret.size(); ++i) {
    uint8_t octet = 0;
    std::from_chars(&digits[2 * i], &digits[2 * i + 2], octet, 16);
    secret[i] = std::byte{octet};
  }
  return crypto::MasterKey::FromSecret(secret);
}

absl::Status CheckVersion(const std::string& path, const toml::table& table) {
  const std::optional<int64_t> version = table["version"].value<int64_t>();
  if (!version) return NotAKeyFile(path, "it has no version");
  if (*version == kKeyFileVersion) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(path, ": the key file has version ", *version,
                                                 ", and this release reads version ",
                                                 kKeyFileVersion, "; upgrade metaroce"));
}

}  // namespace

absl::StatusOr<crypto::Keys> ReadKeyFile(const std::string& path) {
  METAROCE_RETURN_IF_ERROR(CheckOwnerOnly(path));
  const absl::StatusOr<toml::table> table = ReadTomlFile(path);
  if (absl::IsInvalidArgument(table.status())) {
    // The parser's message may quote a key.
    return NotAKeyFile(path, "it is not lines of name = value in UTF-8, with each name once");
  }
  METAROCE_RETURN_IF_ERROR(table.status());
  METAROCE_RETURN_IF_ERROR(CheckVersion(path, *table));
  for (const TomlEntry& entry : InFileOrder(*table)) {
    if (entry.key == "version" || std::ranges::count(kKeyNames, entry.key) > 0) continue;
    return AtLine(path, entry.line,
                  absl::InvalidArgumentError("a key file has only version, key and old_key"));
  }
  if (!table->contains("key")) return NotAKeyFile(path, "it has no key");
  crypto::Keys keys;
  for (const absl::string_view name : kKeyNames) {
    const toml::node* const node = table->get(std::string(name));
    if (node == nullptr) continue;
    const absl::StatusOr<crypto::MasterKey> key = ParseKey(std::string(name), *node);
    METAROCE_RETURN_IF_ERROR(AtLine(path, node->source().begin.line, key.status()));
    if (crypto::FindKey(keys, key->id()) == nullptr) keys.push_back(*key);
  }
  return keys;
}

absl::StatusOr<crypto::Keys> KeysOf(const Config& config) {
  std::string path = config.psp_key_file;
  if (path.empty()) return crypto::Keys();
  if (config.kept_keys && config.kept_keys->name == path) return config.kept_keys->keys;
  // No shell has seen a settings file, or what follows "--set psp_key_file=".
  const char* const home = std::getenv("HOME");
  if (path.starts_with("~/") && home != nullptr) path.replace(0, 1, home);
  absl::StatusOr<crypto::Keys> keys = ReadKeyFile(path);
  return keys.ok() ? keys : From("psp_key_file", keys.status());
}

absl::Status KeepKeys(Config& config) {
  METAROCE_ASSIGN_OR_RETURN(crypto::Keys keys, KeysOf(config));
  if (keys.empty()) return absl::OkStatus();
  config.kept_keys = std::make_shared<internal::KeptKeys>(
      internal::KeptKeys{config.psp_key_file, std::move(keys)});
  return absl::OkStatus();
}

std::string KeyFileText(const crypto::Keys& keys) {
  std::string text =
      absl::StrCat("# A PSP key file of metaroce. Whoever can read it can join the cluster.\n",
                   "version = ", kKeyFileVersion, "\n");
  for (size_t i = 0; i < keys.size(); ++i) {
    const crypto::MasterKey::Secret& secret = keys[i].secret();
    absl::StrAppendFormat(
        &text, "%s = \"%s\"  # id %08x\n", kKeyNames[i],
        absl::BytesToHexString({reinterpret_cast<const char*>(secret.data()), secret.size()}),
        keys[i].id());
  }
  return text;
}

}  // namespace metaroce
