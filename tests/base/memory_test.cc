#include "base/process/memory.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace metaroce {
namespace {

class MemoryFiles : public ::testing::Test {
 protected:
  MemoryFiles() {
    Write("/proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:  3000 kB\nSwapFree: 1000 kB\n");
  }
  ~MemoryFiles() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& path, const char* text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text;
  }
  uint64_t Left() const { return ReadMemoryRoom(root_).resident.left; }

  std::string root_ = ::testing::TempDir() + "metaroce-memory-" + std::to_string(getpid());
};

TEST_F(MemoryFiles, GiveWhatTheHostHasAvailable) { EXPECT_EQ(Left(), 4000 * 1024); }

TEST_F(MemoryFiles, GiveTheTightestCgroupWithoutItsPageCache) {
  Write("/proc/self/cgroup", "0::/job/step\n");
  Write("/sys/fs/cgroup/job/step/memory.max", "max\n");
  Write("/sys/fs/cgroup/job/memory.max", "5000\n");
  Write("/sys/fs/cgroup/job/memory.stat", "anon_thp 7\nanon 1000\nfile 3000\nshmem 500\n");
  EXPECT_EQ(Left(), 3500);
}

TEST_F(MemoryFiles, GiveTheLimitOfAContainerThatSeesOnlyItsOwnCgroup) {
  Write("/proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/f00\n");
  Write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
  Write("/sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_rss 6000\n");
  EXPECT_EQ(Left(), 0);
  EXPECT_THAT(CheckMemory(ReadMemoryRoom(root_).tightest(), 3 << 20, "it", "use less").ToString(),
              ::testing::ContainsRegex("it needs about 3 MiB.*cgroup; use less"));
}

}  // namespace
}  // namespace metaroce
