#include "base/process/memory.h"

#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <sstream>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/heap_bytes.h"

namespace metaroce {
namespace {

struct CgroupFiles {
  const char* mount;
  const char* limit;
  // In memory.stat. The page cache gives way, and so does not count.
  const char* anonymous;
  const char* shared;
};

constexpr CgroupFiles kCgroupV1 = {"/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "total_rss",
                                   "total_shmem"};
constexpr CgroupFiles kCgroupV2 = {"/sys/fs/cgroup", "/memory.max", "anon", "shmem"};

// From the line "KEY NUMBER", or "KEY NUMBER kB".
std::optional<uint64_t> ReadBytes(const std::string& path, const char* key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!absl::StartsWith(line, key)) continue;
    std::string name;
    uint64_t number = 0;
    if (!(std::istringstream(line) >> name >> number) || name != key) continue;
    return absl::EndsWith(line, "kB") ? number << 10 : number;
  }
  return std::nullopt;
}

void Tighten(MemoryLimit& limit, uint64_t most, uint64_t used, const char* name) {
  const uint64_t left = most - std::min(most, used);
  if (left < limit.left) limit = {left, name};
}

// Every ancestor's limit holds too. A container may have its own group at the top of the mount,
// and yet be told the path from the host's.
void HeedCgroup(const std::string& root, const CgroupFiles& files, std::string group,
                MemoryLimit& limit) {
  for (;; group.erase(group.rfind('/'))) {
    const std::string directory = absl::StrCat(root, files.mount, group);
    if (uint64_t most = 0; std::ifstream(directory + files.limit) >> most && most < INT64_MAX / 2) {
      const std::string stat = directory + "/memory.stat";
      Tighten(
          limit, most,
          ReadBytes(stat, files.anonymous).value_or(0) + ReadBytes(stat, files.shared).value_or(0),
          "the memory limit of its cgroup");
    }
    if (!absl::StrContains(group, '/')) return;
  }
}

std::string RoundedSize(uint64_t bytes) {
  const uint64_t mib = ((bytes >> 19) + 1) >> 1;
  return mib < 10'000 ? absl::StrCat(mib, " MiB") : absl::StrCat((mib + 512) >> 10, " GiB");
}

}  // namespace

MemoryRoom ReadMemoryRoom(const std::string& root) {
  MemoryRoom room;
  const std::string host = root + "/proc/meminfo";
  if (const auto available = ReadBytes(host, "MemAvailable:")) {
    room.resident = {*available + ReadBytes(host, "SwapFree:").value_or(0),
                     "this host's RAM and swap"};
  }
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3 || (!fields[1].empty() && !absl::StrContains(fields[1], "memory"))) {
      continue;
    }
    HeedCgroup(root, fields[1].empty() ? kCgroupV2 : kCgroupV1, fields[2], room.resident);
  }
  const auto heed = [&](auto resource, const char* used, const char* name) {
    if (rlimit limit = {}; getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
      Tighten(room.mapped, limit.rlim_cur, ReadBytes(root + "/proc/self/status", used).value_or(0),
              name);
    }
  };
  heed(RLIMIT_AS, "VmSize:", "`ulimit -v`");
  heed(RLIMIT_DATA, "VmData:", "`ulimit -d`");
  return room;
}

MemoryRoom RoomWithSpareHeap() {
  MemoryRoom room = ReadMemoryRoom();
  const uint64_t spare = SpareHeapBytes();
  for (MemoryLimit* limit : {&room.resident, &room.mapped}) {
    limit->left += std::min(spare, UINT64_MAX - limit->left);
  }
  return room;
}

absl::Status CheckMemory(const MemoryLimit& limit, uint64_t bytes, absl::string_view what,
                         absl::string_view remedy) {
  if (bytes <= limit.left) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      what, " needs about ", RoundedSize(bytes), " of memory, but this process has only ",
      RoundedSize(limit.left), " left within ", limit.name, "; ", remedy));
}

absl::Status CheckBuffersFit(uint64_t bytes, uint32_t processes, absl::string_view what,
                             absl::string_view remedy) {
  const MemoryRoom room = ReadMemoryRoom();
  absl::Status status = CheckMemory(room.resident, bytes * processes, what, remedy);
  status.Update(CheckMemory(room.mapped, bytes, what, remedy));
  return status;
}

}  // namespace metaroce
