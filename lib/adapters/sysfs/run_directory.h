// The private directory that `metaroce run` shares with the program and its children:
//
//   NUMBER/sys/class/...  The device's files, for each network namespace and choice of planes.
//   all/dev/infiniband/   Empty. It stands in for that directory.
//   devices/              A socket for each open device, on which it brings its files up to date.
//   describe              The program that writes them while no device is open.
//   mark-N                What has happened, from which the command judges the run.
//
// A preloaded library (view.h) leads the program's calls there, which needs no privilege. So all
// that is here is safe in a signal handler, makes its system calls directly, and keeps errno.

#ifndef METAROCE_LIB_ADAPTERS_SYSFS_RUN_DIRECTORY_H_
#define METAROCE_LIB_ADAPTERS_SYSFS_RUN_DIRECTORY_H_

#include <sys/un.h>

#include <cerrno>
#include <cstdint>
#include <string_view>

#include "lib/adapters/sysfs/short_path.h"

namespace metaroce::sysfs {

inline constexpr char kRunVariable[] = "METAROCE_RUN_DIRECTORY";
// That leaves room in a ShortPath for all that is under it.
inline constexpr size_t kMaxRunDirectory = ShortPath::kCapacity / 2;

enum class Mark : uint8_t {
  kLooked,      // Listed the devices, or read their files.
  kTcp,         // Made or accepted a TCP connection.
  kOpened,      // Opened the device.
  kPrepared,    // Made an object on the device, so it did not only query.
  kPosted,      // Posted a request.
  kData,        // Sent or received a data packet.
  kReceived,    // Received a data packet or an ack.
  kPeerAbsent,  // Has told the user of an absent peer.
  kCount,
};

// The one byte that a device takes on its socket. It hangs up when it is done.
enum class Request : char { kCount = 'c', kDescribe = 'd', kReportExit = 'x' };

class KeepErrno {
 public:
  KeepErrno() = default;
  KeepErrno(const KeepErrno&) = delete;
  KeepErrno& operator=(const KeepErrno&) = delete;
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

bool Exists(const char* path);

// The number of the calling thread's tree.
uint64_t TreeNumber();

// The parts of a socket's name by which Ask() can choose it.
ShortPath OfTree(uint64_t tree);
ShortPath OfThisProcess();

// Of a socket in an open directory, whose own path may be too long for an address.
sockaddr_un AddressIn(int directory, std::string_view name);

// With an empty root, as outside a run, each call does nothing. So it is if the directory is not
// this user's alone: a process may outlive the run, and anyone can then make another of that name.
class RunDirectory {
 public:
  // `root` must outlive it.
  explicit RunDirectory(std::string_view root) : root_(root) {}
  static RunDirectory FromEnvironment();

  std::string_view root() const { return root_; }
  bool IsOurs() const;
  // A descriptor for paths, which stays true to the directory that was checked; -1 if it is not
  // ours.
  int Open() const;
  ShortPath Tree(uint64_t number) const { return ShortPath(root_, "/", number); }
  ShortPath CommonTree() const { return ShortPath(root_, "/all"); }
  ShortPath Devices() const { return ShortPath(root_, "/devices"); }
  ShortPath Describer() const { return ShortPath(root_, "/describe"); }

  // What the program knows `path` as: without its tree's own path, if it is in one.
  std::string_view AsSeen(std::string_view path) const;

  void Leave(Mark mark) const;
  bool Has(Mark mark) const;

  // Asks the open devices whose sockets have `part` in their names: one to describe, and
  // otherwise all. Returns whether any answered.
  bool Ask(Request request, std::string_view part = {}) const;

 private:
  ShortPath FileOf(Mark mark) const;

  std::string_view root_;
};

}  // namespace metaroce::sysfs

#endif  // METAROCE_LIB_ADAPTERS_SYSFS_RUN_DIRECTORY_H_
