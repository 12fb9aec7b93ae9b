#include "tools/keygen/command.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>

#include "base/crypto/keys.h"
#include "base/process/errors.h"
#include "base/status.h"
#include "base/unique_fd.h"
#include "lib/command/console.h"
#include "lib/config/key_file.h"

namespace metaroce::keygen {
namespace {

struct Options {
  std::string path;
  bool rotate = false;
  bool retire = false;
};

// `file` was just made at `path`, and is removed again if this fails.
absl::Status Fill(const UniqueFd& file, const std::string& path, const crypto::Keys& keys) {
  const std::string text = KeyFileText(keys);
  errno = ENOSPC;  // A short write sets none.
  if (write(file.get(), text.data(), text.size()) == std::ssize(text) && fsync(file.get()) == 0) {
    return absl::OkStatus();
  }
  absl::Status status = SystemError("write " + path);
  unlink(path.c_str());
  return status;
}

absl::Status Create(const std::string& path) {
  METAROCE_ASSIGN_OR_RETURN(const crypto::MasterKey key, crypto::MasterKey::Generate());
  const UniqueFd file(
      open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file.valid() && errno == EEXIST) {
    std::error_code ignored;
    return absl::AlreadyExistsError(path + (std::filesystem::is_directory(path, ignored)
                                                ? " is a directory; name a file in it"
                                                : " exists; to change its key, add --rotate"));
  }
  if (!file.valid()) return SystemError("create " + path);
  METAROCE_RETURN_IF_ERROR(Fill(file, path, {key}));
  // Some file systems ignore the mode.
  METAROCE_RETURN_IF_ERROR(ReadKeyFile(path).status());
  cli::Print(absl::StrCat(
      "Wrote ", DescribeKeyIds(crypto::IdsOf({key})), " to ", path,
      ". Copy the file to every host, keeping its mode (scp -p), and set there:\n  export ",
      "METAROCE_PSP_KEY_FILE=", std::filesystem::absolute(path).string(), "\n"));
  return absl::OkStatus();
}

// In one step, so that a program that starts meanwhile reads one whole file or the other.
absl::Status Replace(const std::string& path, const crypto::Keys& keys) {
  std::error_code error;
  const std::string target = std::filesystem::canonical(path, error);
  struct stat before = {};
  if (error || stat(target.c_str(), &before) != 0) return SystemError("find " + path);
  std::string temporary = target + ".XXXXXX";
  const UniqueFd file(mkostemp(temporary.data(), O_CLOEXEC));
  if (!file.valid()) return SystemError("create a file beside " + target);
  METAROCE_RETURN_IF_ERROR(Fill(file, temporary, keys));
  // Root may be changing another user's file.
  if (fchown(file.get(), before.st_uid, geteuid() == 0 ? before.st_gid : -1) == 0 &&
      rename(temporary.c_str(), target.c_str()) == 0) {
    return absl::OkStatus();
  }
  absl::Status status = SystemError("replace " + target);
  unlink(temporary.c_str());
  return status;
}

absl::Status Rotate(const std::string& path) {
  METAROCE_ASSIGN_OR_RETURN(crypto::Keys keys, ReadKeyFile(path));
  if (keys.size() == kMaxKeys) {
    return absl::FailedPreconditionError(
        path + " has an old key already; once no program needs that, remove it with --retire");
  }
  // PSP tells the two by a bit of the SPI.
  while (keys.size() < kMaxKeys) {
    METAROCE_ASSIGN_OR_RETURN(const crypto::MasterKey key, crypto::MasterKey::Generate());
    if (key.selector() != keys.front().selector()) keys.insert(keys.begin(), key);
  }
  METAROCE_RETURN_IF_ERROR(Replace(path, keys));
  cli::Print(absl::StrCat(path, " now has the new and old ", DescribeKeyIds(crypto::IdsOf(keys)),
                          ". Copy it to every host. Once all programs have restarted, run keygen "
                          "--retire.\n"));
  return absl::OkStatus();
}

absl::Status Retire(const std::string& path) {
  METAROCE_ASSIGN_OR_RETURN(crypto::Keys keys, ReadKeyFile(path));
  if (keys.size() == 1) return absl::FailedPreconditionError(path + " has no old key to remove");
  keys.pop_back();
  METAROCE_RETURN_IF_ERROR(Replace(path, keys));
  cli::Print(absl::StrCat(path, " now has only ", DescribeKeyIds(crypto::IdsOf(keys)),
                          ". Copy it to every host. A running program still accepts the old "
                          "key.\n"));
  return absl::OkStatus();
}

absl::Status Check(const Options& options) {
  METAROCE_RETURN_IF_ERROR(
      cli::Require(!options.path.empty() && options.path != "-", "name the FILE to write"));
  return cli::Require(!options.rotate || !options.retire, "give --rotate or --retire, not both");
}

int Keygen(const Options& options) {
  if (options.rotate) return cli::Finish(Rotate(options.path));
  return cli::Finish(options.retire ? Retire(options.path) : Create(options.path));
}

}  // namespace

cli::Subcommand KeygenCommand() {
  const auto options = std::make_shared<Options>();
  return {
      .name = "keygen",
      .summary = "Write a key file, with which PSP authenticates and encrypts all traffic",
      .footer =
          "Only its owner can read the file, and an existing one is never overwritten. Every "
          "host needs\na copy, named by the setting psp_key_file.",
      .groups = {{"Options",
                  {cli::TextFlag("FILE", "", options->path, "The key file."),
                   cli::SwitchFlag("--rotate", options->rotate,
                                   "Add a new key to FILE, and keep its present one as the old "
                                   "key. It then works with hosts that have either."),
                   cli::SwitchFlag("--retire", options->retire, "Remove the old key from FILE.")}}},
      .check = [options] { return Check(*options); },
      .run = [options] { return Keygen(*options); }};
}

}  // namespace metaroce::keygen
