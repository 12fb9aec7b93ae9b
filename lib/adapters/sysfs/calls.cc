// The C library's calls that take or give a path. Those that would change the tree are left to
// fail on the real /sys and /dev.

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "lib/adapters/sysfs/interpose.h"

// Our libibverbs has it.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak, gnu::visibility("default")]] bool metaroce_in_verbs_call();

// NOLINTBEGIN(bugprone-macro-parentheses): `arguments` has its own.

// A function with the parameter `path`. In `arguments`, `real` stands for that.
#define METAROCE_REDIRECT(Result, name, directory, use, parameters, arguments)        \
  METAROCE_INTERPOSE(Result, name, parameters) {                                      \
    return Redirect(directory, path, use,                                             \
                    [&](const char* real) { return METAROCE_NEXT(name) arguments; }); \
  }

#define METAROCE_REDIRECT_OPEN(name, directory, parameters, arguments)                \
  METAROCE_INTERPOSE(int, name, parameters) {                                         \
    va_list rest;                                                                     \
    va_start(rest, flags);                                                            \
    const mode_t mode = __OPEN_NEEDS_MODE(flags) ? va_arg(rest, mode_t) : 0;          \
    va_end(rest);                                                                     \
    return Redirect(directory, path, UseOfFlags(flags),                               \
                    [&](const char* real) { return METAROCE_NEXT(name) arguments; }); \
  }

// Programs built before glibc 2.33 call these for stat(), and since then dlsym() cannot find them.
#define METAROCE_REDIRECT_OLD_STAT(name, directory, flags, parameters, arguments)       \
  METAROCE_INTERPOSE(int, name, parameters) {                                           \
    return Redirect(directory, path, Use::kLook, [&](const char* real) {                \
      if (METAROCE_NEXT(name) != nullptr) return METAROCE_NEXT(name) arguments;         \
      return static_cast<int>(syscall(SYS_newfstatat, directory, real, status, flags)); \
    });                                                                                 \
  }

// NOLINTEND(bugprone-macro-parentheses)

namespace metaroce::sysfs {
namespace {

Use UseOfFlags(int flags) {
  return (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) == O_RDONLY ? Use::kRead : Use::kWrite;
}

Use UseOfMode(const char* mode) {
  return mode != nullptr && mode[0] == 'r' && std::strchr(mode, '+') == nullptr ? Use::kRead
                                                                                : Use::kWrite;
}

Use UseOfAccess(int mode) { return (mode & W_OK) != 0 ? Use::kWrite : Use::kLook; }

// Turns a real path, or null, into the one that the program knows. That is never longer.
char* ToSeen(char* path) {
  if (path == nullptr) return nullptr;
  const std::string_view seen = Run().AsSeen(path);
  if (seen.data() != path) std::memmove(path, seen.data(), seen.size() + 1);
  return path;
}

template <typename Call>
char* Resolve(const char* path, char* buffer, Call call) {
  if (!MayBeOurs(path)) return call(path);
  const Location location = Reach(AT_FDCWD, path, Use::kLook);
  if (location.kind == Location::Kind::kElsewhere) return call(path);
  char* const result = call(location.real.c_str());
  if (result == nullptr || location.kind != Location::Kind::kOurs) return result;
  if (buffer == nullptr) {
    std::free(result);
    return strdup(location.seen.c_str());
  }
  std::memcpy(buffer, location.seen.c_str(), location.seen.view().size() + 1);
  return buffer;
}

// It tells a program that looked at the device and took TCP from one that only looked.
[[gnu::noinline]] int MarkIfTcp(int socket) {
  static std::atomic<bool> marked = false;
  if (marked || socket < 0) return socket;
  const KeepErrno keep;
  int protocol = 0;
  socklen_t size = sizeof(protocol);
  if (getsockopt(socket, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) == 0 &&
      protocol == IPPROTO_TCP) {
    marked = true;
    Run().Leave(Mark::kTcp);
  }
  return socket;
}

}  // namespace

// clang-format off
METAROCE_REDIRECT_OPEN(open, AT_FDCWD, (const char* path, int flags, ...), (real, flags, mode))
METAROCE_REDIRECT_OPEN(open64, AT_FDCWD, (const char* path, int flags, ...), (real, flags, mode))
METAROCE_REDIRECT_OPEN(openat, at, (int at, const char* path, int flags, ...), (at, real, flags, mode))
METAROCE_REDIRECT_OPEN(openat64, at, (int at, const char* path, int flags, ...), (at, real, flags, mode))
METAROCE_REDIRECT(int, __open_2, AT_FDCWD, UseOfFlags(flags), (const char* path, int flags), (real, flags))
METAROCE_REDIRECT(int, __open64_2, AT_FDCWD, UseOfFlags(flags), (const char* path, int flags), (real, flags))
METAROCE_REDIRECT(int, __openat_2, at, UseOfFlags(flags), (int at, const char* path, int flags), (at, real, flags))
METAROCE_REDIRECT(int, __openat64_2, at, UseOfFlags(flags), (int at, const char* path, int flags), (at, real, flags))
METAROCE_REDIRECT(FILE*, fopen, AT_FDCWD, UseOfMode(mode), (const char* path, const char* mode), (real, mode))
METAROCE_REDIRECT(FILE*, fopen64, AT_FDCWD, UseOfMode(mode), (const char* path, const char* mode), (real, mode))
METAROCE_REDIRECT(FILE*, freopen, AT_FDCWD, UseOfMode(mode), (const char* path, const char* mode, FILE* file), (real, mode, file))
METAROCE_REDIRECT(FILE*, freopen64, AT_FDCWD, UseOfMode(mode), (const char* path, const char* mode, FILE* file), (real, mode, file))
METAROCE_REDIRECT(DIR*, opendir, AT_FDCWD, Use::kRead, (const char* path), (real))
METAROCE_REDIRECT(int, chdir, AT_FDCWD, Use::kRead, (const char* path), (real))

METAROCE_REDIRECT(int, stat, AT_FDCWD, Use::kLook, (const char* path, void* status), (real, status))
METAROCE_REDIRECT(int, stat64, AT_FDCWD, Use::kLook, (const char* path, void* status), (real, status))
METAROCE_REDIRECT(int, lstat, AT_FDCWD, Use::kLook, (const char* path, void* status), (real, status))
METAROCE_REDIRECT(int, lstat64, AT_FDCWD, Use::kLook, (const char* path, void* status), (real, status))
METAROCE_REDIRECT(int, fstatat, at, Use::kLook, (int at, const char* path, void* status, int flags), (at, real, status, flags))
METAROCE_REDIRECT(int, fstatat64, at, Use::kLook, (int at, const char* path, void* status, int flags), (at, real, status, flags))
METAROCE_REDIRECT(int, statx, at, Use::kLook, (int at, const char* path, int flags, unsigned mask, void* status), (at, real, flags, mask, status))
METAROCE_REDIRECT_OLD_STAT(__xstat, AT_FDCWD, 0, (int version, const char* path, void* status), (version, real, status))
METAROCE_REDIRECT_OLD_STAT(__xstat64, AT_FDCWD, 0, (int version, const char* path, void* status), (version, real, status))
METAROCE_REDIRECT_OLD_STAT(__lxstat, AT_FDCWD, AT_SYMLINK_NOFOLLOW, (int version, const char* path, void* status), (version, real, status))
METAROCE_REDIRECT_OLD_STAT(__lxstat64, AT_FDCWD, AT_SYMLINK_NOFOLLOW, (int version, const char* path, void* status), (version, real, status))
METAROCE_REDIRECT_OLD_STAT(__fxstatat, at, flags, (int version, int at, const char* path, void* status, int flags), (version, at, real, status, flags))
METAROCE_REDIRECT_OLD_STAT(__fxstatat64, at, flags, (int version, int at, const char* path, void* status, int flags), (version, at, real, status, flags))
METAROCE_REDIRECT(int, statfs, AT_FDCWD, Use::kLook, (const char* path, void* status), (real, status))
METAROCE_REDIRECT(int, statfs64, AT_FDCWD, Use::kLook, (const char* path, void* status), (real, status))
METAROCE_REDIRECT(int, statvfs, AT_FDCWD, Use::kLook, (const char* path, void* status), (real, status))
METAROCE_REDIRECT(int, statvfs64, AT_FDCWD, Use::kLook, (const char* path, void* status), (real, status))

METAROCE_REDIRECT(int, access, AT_FDCWD, UseOfAccess(mode), (const char* path, int mode), (real, mode))
METAROCE_REDIRECT(int, eaccess, AT_FDCWD, UseOfAccess(mode), (const char* path, int mode), (real, mode))
METAROCE_REDIRECT(int, euidaccess, AT_FDCWD, UseOfAccess(mode), (const char* path, int mode), (real, mode))
METAROCE_REDIRECT(int, faccessat, at, UseOfAccess(mode), (int at, const char* path, int mode, int flags), (at, real, mode, flags))

METAROCE_REDIRECT(ssize_t, readlink, AT_FDCWD, Use::kLook, (const char* path, char* out, size_t size), (real, out, size))
METAROCE_REDIRECT(ssize_t, readlinkat, at, Use::kLook, (int at, const char* path, char* out, size_t size), (at, real, out, size))
METAROCE_REDIRECT(ssize_t, __readlink_chk, AT_FDCWD, Use::kLook, (const char* path, char* out, size_t size, size_t room), (real, out, size, room))
METAROCE_REDIRECT(ssize_t, __readlinkat_chk, at, Use::kLook, (int at, const char* path, char* out, size_t size, size_t room), (at, real, out, size, room))
METAROCE_REDIRECT(ssize_t, getxattr, AT_FDCWD, Use::kLook, (const char* path, const char* name, void* out, size_t size), (real, name, out, size))
METAROCE_REDIRECT(ssize_t, lgetxattr, AT_FDCWD, Use::kLook, (const char* path, const char* name, void* out, size_t size), (real, name, out, size))
METAROCE_REDIRECT(ssize_t, listxattr, AT_FDCWD, Use::kLook, (const char* path, char* out, size_t size), (real, out, size))
METAROCE_REDIRECT(ssize_t, llistxattr, AT_FDCWD, Use::kLook, (const char* path, char* out, size_t size), (real, out, size))
// clang-format on

METAROCE_INTERPOSE(char*, canonicalize_file_name, (const char* path)) {
  return Resolve(path, nullptr, METAROCE_NEXT(canonicalize_file_name));
}

METAROCE_INTERPOSE(char*, realpath, (const char* path, char* buffer)) {
  // Before glibc 2.36, dlsym() finds the oldest realpath(), which needs a buffer.
  if (buffer == nullptr) return Interposed_canonicalize_file_name(path);
  return Resolve(path, buffer,
                 [&](const char* real) { return METAROCE_NEXT(realpath)(real, buffer); });
}

METAROCE_INTERPOSE(char*, __realpath_chk, (const char* path, char* buffer, size_t room)) {
  return Resolve(path, buffer, [&](const char* real) {
    return METAROCE_NEXT(__realpath_chk)(real, buffer, room);
  });
}

METAROCE_INTERPOSE(char*, getcwd, (char* buffer, size_t size)) {
  return ToSeen(METAROCE_NEXT(getcwd)(buffer, size));
}

METAROCE_INTERPOSE(char*, __getcwd_chk, (char* buffer, size_t size, size_t room)) {
  return ToSeen(METAROCE_NEXT(__getcwd_chk)(buffer, size, room));
}

METAROCE_INTERPOSE(char*, get_current_dir_name, ()) {
  return ToSeen(METAROCE_NEXT(get_current_dir_name)());
}

METAROCE_INTERPOSE(int, connect, (int socket, const sockaddr* address, socklen_t size)) {
  const int result = METAROCE_NEXT(connect)(socket, address, size);
  if (result == 0 || errno == EINPROGRESS) MarkIfTcp(socket);
  return result;
}

METAROCE_INTERPOSE(int, accept, (int listener, sockaddr* address, socklen_t* size)) {
  return MarkIfTcp(METAROCE_NEXT(accept)(listener, address, size));
}

METAROCE_INTERPOSE(int, accept4, (int listener, sockaddr* address, socklen_t* size, int flags)) {
  return MarkIfTcp(METAROCE_NEXT(accept4)(listener, address, size, flags));
}

// Our devices would otherwise end with their latest traffic uncounted, and with no report. Their
// own threads see to that, since this may be a signal handler. If it has interrupted a verbs call,
// they might wait for that call's lock.
METAROCE_INTERPOSE(void, _exit, (int status)) {
  if (metaroce_in_verbs_call != nullptr && !metaroce_in_verbs_call()) {
    Run().Ask(Request::kReportExit, OfThisProcess().view());
  }
  METAROCE_NEXT(_exit)(status);
}

METAROCE_INTERPOSE(void, _Exit, (int status)) { Interposed__exit(status); }

}  // namespace metaroce::sysfs
