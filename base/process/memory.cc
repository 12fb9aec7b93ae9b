#include "base/process/memory.h"

#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <sstream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/heap_bytes.h"
#include "base/process/cgroups.h"

namespace metaroce {
namespace {

struct CgroupFiles {
  const char* limit;
  // In memory.stat. The page cache gives way, and so does not count.
  const char* anonymous;
  const char* shared;
};

constexpr CgroupFiles kCgroupV1 = {"/memory.limit_in_bytes", "total_rss", "total_shmem"};
constexpr CgroupFiles kCgroupV2 = {"/memory.max", "anon", "shmem"};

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

void HeedCgroup(const Cgroup& cgroup, MemoryLimit& limit) {
  const CgroupFiles& files = cgroup.unified ? kCgroupV2 : kCgroupV1;
  uint64_t most = 0;
  if (!(std::ifstream(cgroup.directory + files.limit) >> most) || most >= INT64_MAX / 2) return;
  const std::string stat = cgroup.directory + "/memory.stat";
  Tighten(limit, most,
          ReadBytes(stat, files.anonymous).value_or(0) + ReadBytes(stat, files.shared).value_or(0),
          "the memory limit of its cgroup");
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
  for (const Cgroup& cgroup : CgroupsOf("memory", root)) HeedCgroup(cgroup, room.resident);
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
