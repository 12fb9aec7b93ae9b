#include "lib/adapters/sysfs/run_directory.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <ctime>

namespace metaroce::sysfs {
namespace {

// A stopped process never answers, and what it last wrote is then true.
constexpr timespec kPatience = {.tv_sec = 3, .tv_nsec = 0};

// A shell replaces getenv() with one that a signal handler cannot call.
std::string_view Variable(std::string_view name) {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    std::string_view text = *entry;
    if (text.size() <= name.size() || !text.starts_with(name) || text[name.size()] != '=') continue;
    text.remove_prefix(name.size() + 1);
    return text;
  }
  return {};
}

int OpenDirectly(const ShortPath& path, int flags) {
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path.c_str(), flags | O_CLOEXEC, 0600));
}

bool IsPrivate(const struct stat& status) {
  return S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

bool AskOne(const sockaddr_un& address, Request request) {
  const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0) return false;
  int64_t ready = 0;
  if (syscall(SYS_connect, fd, &address, sizeof(address)) == 0 &&
      syscall(SYS_sendto, fd, &request, 1, MSG_NOSIGNAL, nullptr, 0) == 1) {
    pollfd entry = {fd, POLLIN, 0};
    timespec left = kPatience;  // The system call counts it down.
    do {
      ready = syscall(SYS_ppoll, &entry, 1, &left, nullptr, 0);
    } while (ready < 0 && errno == EINTR);
  }
  syscall(SYS_close, fd);
  return ready > 0;
}

}  // namespace

bool Exists(const char* path) {
  const KeepErrno keep;
  struct stat status = {};
  return syscall(SYS_newfstatat, AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

uint64_t TreeNumber() {
  const KeepErrno keep;
  struct stat network = {};
  syscall(SYS_newfstatat, AT_FDCWD, "/proc/thread-self/ns/net", &network, 0);
  constexpr uint64_t kFnvPrime = 0x100000001b3;
  uint64_t number = network.st_ino;
  for (const char* name : {"METAROCE_PROVIDER", "METAROCE_PLANES", "METAROCE_CONFIG"}) {
    number *= kFnvPrime;
    for (const char c : Variable(name)) number = (number ^ static_cast<uint8_t>(c)) * kFnvPrime;
  }
  return number;
}

ShortPath OfTree(uint64_t tree) { return ShortPath("t", tree, "-"); }
ShortPath OfThisProcess() { return ShortPath("p", getpid(), "-"); }

sockaddr_un AddressIn(int directory, std::string_view name) {
  sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = {}};
  const ShortPath path("/proc/thread-self/fd/", directory, "/", name);
  path.view().copy(address.sun_path, sizeof(address.sun_path) - 1);
  return address;
}

RunDirectory RunDirectory::FromEnvironment() { return RunDirectory(Variable(kRunVariable)); }

int RunDirectory::Open() const {
  if (root_.empty()) return -1;
  const KeepErrno keep;
  const int fd = OpenDirectly(ShortPath(root_), O_PATH | O_DIRECTORY | O_NOFOLLOW);
  struct stat status = {};
  if (fd < 0 ||
      (syscall(SYS_newfstatat, fd, "", &status, AT_EMPTY_PATH) == 0 && IsPrivate(status))) {
    return fd;
  }
  syscall(SYS_close, fd);
  return -1;
}

bool RunDirectory::IsOurs() const {
  const KeepErrno keep;
  struct stat status = {};
  return !root_.empty() &&
         syscall(SYS_newfstatat, AT_FDCWD, ShortPath(root_).c_str(), &status,
                 AT_SYMLINK_NOFOLLOW) == 0 &&
         IsPrivate(status);
}

std::string_view RunDirectory::AsSeen(std::string_view path) const {
  if (root_.empty() || path.size() <= root_.size() || !path.starts_with(root_) ||
      path[root_.size()] != '/') {
    return path;
  }
  const size_t slash = path.find('/', root_.size() + 1);
  if (slash != std::string_view::npos) path.remove_prefix(slash);
  return path;
}

ShortPath RunDirectory::FileOf(Mark mark) const {
  return root_.empty() ? ShortPath() : ShortPath(root_, "/mark-", static_cast<uint64_t>(mark));
}

void RunDirectory::Leave(Mark mark) const {
  if (!IsOurs()) return;
  const KeepErrno keep;
  const int fd = OpenDirectly(FileOf(mark), O_WRONLY | O_CREAT | O_NOFOLLOW);
  if (fd >= 0) syscall(SYS_close, fd);
}

bool RunDirectory::Has(Mark mark) const { return Exists(FileOf(mark).c_str()); }

bool RunDirectory::Ask(Request request, std::string_view part) const {
  if (!IsOurs()) return false;
  const KeepErrno keep;
  const int directory = OpenDirectly(Devices(), O_RDONLY | O_DIRECTORY);
  if (directory < 0) return false;
  bool answered = false;
  alignas(dirent64) std::array<char, 2 * sizeof(dirent64)> entries = {};
  int64_t size = 0;
  while ((size = syscall(SYS_getdents64, directory, entries.data(), entries.size())) > 0) {
    for (int64_t at = 0; at < size && !(answered && request == Request::kDescribe);) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[at]);
      at += entry->d_reclen;
      const std::string_view name = entry->d_name;
      if (name[0] == '.' || name.find(part) == std::string_view::npos) continue;
      answered = AskOne(AddressIn(directory, name), request) || answered;
    }
  }
  syscall(SYS_close, directory);
  return answered;
}

}  // namespace metaroce::sysfs
