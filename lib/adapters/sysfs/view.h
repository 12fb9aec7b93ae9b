// Which paths are ours, and where their files really are. All of it is safe in a signal handler,
// and keeps errno.

#ifndef METAROCE_LIB_ADAPTERS_SYSFS_VIEW_H_
#define METAROCE_LIB_ADAPTERS_SYSFS_VIEW_H_

#include <dirent.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "lib/adapters/sysfs/run_directory.h"

namespace metaroce::sysfs {

// What we add. Each is ours, with all that is under it, unless the host has one of its own.
struct Addition {
  const char* path;
  unsigned char type;
  const char* after;  // What it follows in a listing: an entry that its directory always has.
};
inline constexpr std::array<Addition, 9> kAdditions = {{
    {"/sys/class/infiniband", DT_DIR, "net"},
    {"/sys/class/infiniband/metaroce0", DT_DIR, "."},
    {"/sys/class/infiniband_verbs", DT_DIR, "net"},
    {"/sys/class/infiniband_verbs/abi_version", DT_REG, "."},
    {"/sys/class/infiniband_verbs/metaroce0", DT_DIR, "."},
    {"/dev/infiniband", DT_DIR, "null"},
    {"/dev/infiniband/metaroce0", DT_CHR, "."},
    {"/dev/infiniband/rdma_cm", DT_CHR, "."},
    {"/dev/infiniband/uverbs0", DT_CHR, "."},  // Scripts look for this name.
}};
inline constexpr char kInEveryAddition[] = "infiniband";

// As the process found it when it started.
RunDirectory Run();

// Whether the process has opened or entered any of them, so that a relative path may start there.
inline std::atomic<bool> has_entered = false;

// All that other paths cost.
inline bool MayBeOurs(const char* path) {
  return path != nullptr && (std::strstr(path, kInEveryAddition) != nullptr ||
                             (path[0] != '/' && has_entered.load(std::memory_order_relaxed)));
}

enum class Use : uint8_t { kLook, kRead, kWrite };

struct Location {
  enum class Kind : uint8_t {
    kElsewhere,  // The call takes the path as it is.
    kBeyond,     // It leads through a directory of ours, and out again.
    kOurs,
    kReadOnly,  // Ours, and not for that use.
  };

  Kind kind = Kind::kElsewhere;
  // Absolute, and without dots. It is empty for the root, and if it cannot be known.
  ShortPath seen;
  ShortPath real;
};

// `path` starts at `directory`, as for openat().
Location Locate(int directory, const char* path);

// Also brings the file up to date.
Location Reach(int directory, const char* path, Use use);

// Has the file `real`, in that tree, written anew if it may be stale.
void Refresh(uint64_t tree, const ShortPath& real, Use use);

}  // namespace metaroce::sysfs

#endif  // METAROCE_LIB_ADAPTERS_SYSFS_VIEW_H_
