#include "providers/wrappers/capture/pcap_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/process/blocked_signals.h"
#include "base/process/errors.h"
#include "base/status.h"

namespace metaroce::capture {
namespace {

// Both are in the writer's byte order, which a reader tells from the magic number.
struct FileHeader {
  uint32_t nanosecond_magic = 0xa1b23c4d;
  uint16_t major_version = 2;
  uint16_t minor_version = 4;
  uint64_t reserved = 0;
  uint32_t snap_length = 1 << 18;
  uint32_t ethernet_link_type = 1;
};

struct RecordHeader {
  uint32_t seconds;
  uint32_t nanoseconds;
  uint32_t captured_bytes;
  uint32_t original_bytes;
};

void Append(std::vector<std::byte>& to, std::span<const std::byte> bytes) {
  to.insert(to.end(), bytes.begin(), bytes.end());
}

std::string Numbered(std::string path, int number) {
  const size_t name = path.rfind('/') + 1;
  const size_t dot = path.rfind('.');
  return path.insert(dot != std::string::npos && dot > name ? dot : path.size(),
                     absl::StrCat(".", number));
}

// To write beyond it would raise SIGXFSZ.
uint64_t LargestFile() {
  rlimit limit = {};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

std::string Failure(const std::string& path) {
  return absl::StrCat("cannot capture to '", path, "'");
}

// Returns the file empty and locked, or no descriptor if another device is writing it.
absl::StatusOr<UniqueFd> Claim(const std::string& path) {
  const auto refuse = [&](const char* why) {
    return absl::FailedPreconditionError(
        absl::StrCat(Failure(path), ": ", why, "; remove it, or set capture to another name"));
  };
  if (struct stat found = {}; lstat(path.c_str(), &found) == 0) {
    if (!S_ISREG(found.st_mode)) return refuse("that is a directory, a link, a pipe or a device");
    if (found.st_uid != geteuid()) return refuse("that file is another user's");
  }
  // A capture holds keys and payloads.
  constexpr mode_t kPrivate = S_IRUSR | S_IWUSR;
  // A child that kept the lock would make the next run take another name.
  UniqueFd fd = UniqueFd::CloseOnFork([&] {
    return open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_APPEND | O_CLOEXEC, kPrivate);
  });
  if (!fd.valid()) return ErrnoStatus(errno, Failure(path));
  if (flock(fd.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return UniqueFd();

  // So that a slip of the keyboard destroys nothing but an earlier capture.
  uint32_t magic = 0;
  if (pread(fd.get(), &magic, sizeof(magic), 0) != 0 && magic != FileHeader().nanosecond_magic) {
    return refuse("that file is not an earlier capture");
  }
  if (ftruncate(fd.get(), 0) != 0) return ErrnoStatus(errno, Failure(path));
  fchmod(fd.get(), kPrivate);  // Some file systems keep no modes.
  return fd;
}

}  // namespace

absl::StatusOr<std::shared_ptr<PcapFile>> PcapFile::Create(const std::string& pattern,
                                                           uint64_t limit_bytes) {
  const std::string wanted = absl::StrReplaceAll(pattern, {{"%p", absl::StrCat(getpid())}});
  for (int number = 0;; ++number) {
    const std::string path = number == 0 ? wanted : Numbered(wanted, number);
    METAROCE_ASSIGN_OR_RETURN(UniqueFd fd, Claim(path));
    if (!fd.valid()) continue;

    auto file = std::make_shared<PcapFile>(std::move(fd), std::min(limit_bytes, LargestFile()));
    const FileHeader header;
    const int error = file->limit_bytes_ < sizeof(header)
                          ? EFBIG
                          : file->WriteBytes(std::as_bytes(std::span(&header, 1)));
    if (error != 0) return ErrnoStatus(error, Failure(path));
    return file;
  }
}

void PcapRecords::Add(Duration since_epoch, std::span<const std::byte> headers,
                      std::span<const std::byte> pdu) {
  const auto bytes = static_cast<uint32_t>(headers.size() + pdu.size());
  const auto seconds = std::chrono::floor<std::chrono::seconds>(since_epoch);
  const RecordHeader record = {static_cast<uint32_t>(seconds.count()),
                               static_cast<uint32_t>((since_epoch - seconds).count()), bytes,
                               bytes};
  Append(bytes_, std::as_bytes(std::span(&record, 1)));
  Append(bytes_, headers);
  Append(bytes_, pdu);
  ends_.push_back(bytes_.size());
}

void PcapRecords::Clear() {
  bytes_.clear();
  ends_.clear();
}

size_t PcapFile::Write(const PcapRecords& records) {
  // A handler that called exit() while this thread held the lock would wait for it for ever.
  const BlockedSignals blocked;
  const std::lock_guard hold(mutex_);
  if (ended_) return 0;
  const std::vector<size_t>& ends = records.ends_;
  const size_t count = std::ranges::upper_bound(ends, limit_bytes_ - written_bytes_) - ends.begin();
  ended_ = count < ends.size();
  if (count == 0 || WriteBytes(std::span(records.bytes_).first(ends[count - 1])) == 0) return count;
  ended_ = true;
  // If this fails too, a reader finds the last frame cut short.
  [[maybe_unused]] const int result = ftruncate(fd_.get(), static_cast<off_t>(written_bytes_));
  return 0;
}

int PcapFile::WriteBytes(std::span<const std::byte> bytes) {
  for (std::span<const std::byte> rest = bytes; !rest.empty();) {
    const ssize_t count = write(fd_.get(), rest.data(), rest.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return count < 0 ? errno : ENOSPC;
    rest = rest.subspan(count);
  }
  written_bytes_ += bytes.size();
  return 0;
}

}  // namespace metaroce::capture
