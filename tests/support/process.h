#ifndef METAROCE_TESTS_SUPPORT_PROCESS_H_
#define METAROCE_TESTS_SUPPORT_PROCESS_H_

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>

#include "gtest/gtest.h"
#include "tests/support/waiting.h"

namespace metaroce::test {

// The state letter in /proc of a process or a thread, or 0 if it is gone.
inline char StateOf(pid_t id) {
  std::string stat;
  std::getline(std::ifstream("/proc/" + std::to_string(id) + "/stat"), stat);
  return stat.empty() ? '\0' : stat.at(stat.rfind(')') + 2);
}

inline bool OtherThreadsSleep() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    const pid_t id = std::stoi(task.path().filename());
    const char state = StateOf(id);
    if (id != syscall(SYS_gettid) && state != 'S' && state != 0) return false;
  }
  return true;
}

struct Rest {
  double cores = 0;
  double wakes_per_second = std::numeric_limits<double>::infinity();
};

// Whether the other threads become idle: a quarter of a second in which the process uses less than
// `limit`, and after which they all sleep. A busy machine can only delay that.
inline bool OtherThreadsComeToRest(Rest limit) {
  constexpr double kSeconds = 0.25;
  const auto wakes = [] {
    rusage usage = {};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
  };
  return Eventually([&] {
    const auto wakes_before = wakes();
    const std::clock_t cpu_before = std::clock();
    std::this_thread::sleep_for(std::chrono::duration<double>(kSeconds));
    return std::clock() - cpu_before < limit.cores * kSeconds * CLOCKS_PER_SEC &&
           wakes() - wakes_before < limit.wakes_per_second * kSeconds && OtherThreadsSleep();
  });
}

// fork(), for a child that goes on to allocate. Unlike the C library's, a sanitizer's allocator may
// be inherited in the locked state, most often from a thread that is just starting.
inline pid_t ForkToRun() {
#ifdef METAROCE_SANITIZED
  EXPECT_TRUE(Eventually(OtherThreadsSleep));
#endif
  std::fflush(nullptr);
  return fork();
}

// The child's status once it has ended, or -1.
inline int AwaitEnd(pid_t child) {
  int status = -1;
  return waitpid(child, &status, 0) == child ? status : -1;
}

// Returns whether a child met all the expectations in `body`, and did not hang. The parent
// waits with `await`, which returns what AwaitEnd() would.
template <typename Body, typename Await = int (*)(pid_t)>
bool InChild(Body body, Await await = AwaitEnd) {
  const pid_t child = ForkToRun();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(120);
    [&]() noexcept { body(); }();
    std::fflush(nullptr);
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  return child > 0 && await(child) == 0;
}

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_SUPPORT_PROCESS_H_
