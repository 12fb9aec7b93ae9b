#include <pthread.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <future>
#include <string>

#include "base/process/cores.h"
#include "base/process/log.h"
#include "base/process/thread.h"
#include "gtest/gtest.h"

namespace metaroce {
namespace {

bool IsBlocked(int signal) {
  sigset_t blocked;
  pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
  return sigismember(&blocked, signal) == 1;
}

TEST(StartThread, NamesTheThreadAndBlocksAllItsSignalsButFaults) {
  std::promise<void> started;
  const std::future<void> future = started.get_future();
  std::array<char, 16> name = {};
  absl::StatusOr<std::thread> thread = StartThread("a-name", [&] {
    future.wait();
    pthread_getname_np(pthread_self(), name.data(), name.size());
    EXPECT_TRUE(IsBlocked(SIGINT));
    EXPECT_FALSE(IsBlocked(SIGSEGV));
  });
  ASSERT_TRUE(thread.ok());
  started.set_value();
  thread->join();
  EXPECT_STREQ(name.data(), "a-name");
  EXPECT_FALSE(IsBlocked(SIGINT));
}

TEST(CpuQuota, IsTheLeastOfTheCgroupAndItsAncestors) {
  std::string root = testing::TempDir() + "cgroups.XXXXXX";
  ASSERT_NE(mkdtemp(root.data()), nullptr);
  const auto write = [&](const std::string& path, const char* text) {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text;
  };
  write("/proc/self/cgroup", "0::/job/task\n");
  write("/sys/fs/cgroup/job/task/cpu.max", "max 100000\n");
  EXPECT_EQ(CpuQuota(root), std::nullopt);
  write("/sys/fs/cgroup/job/cpu.max", "250000 100000\n");
  EXPECT_EQ(CpuQuota(root), 3U);
  write("/proc/self/cgroup", "4:cpuset:/\n3:cpu,cpuacct:/docker/1f\n");
  write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(CpuQuota(root), 1U);
  std::filesystem::remove_all(root);
}

TEST(Log, WritesTheLinesUpToItsLevel) {
  setenv("METAROCE_LOG", "info", 1);
  EXPECT_EQ(ReadLogLevel(), nullptr);
  testing::internal::CaptureStderr();
  Log(LogLevel::kInfo, "shown %d", 1);
  Log(LogLevel::kDebug, "hidden");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "metaroce: shown 1\n");

  setenv("METAROCE_LOG", "loud", 1);
  EXPECT_STREQ(ReadLogLevel(), "loud");
  EXPECT_TRUE(Logs(LogLevel::kError));
  EXPECT_FALSE(Logs(LogLevel::kInfo));
  unsetenv("METAROCE_LOG");
}

}  // namespace
}  // namespace metaroce
